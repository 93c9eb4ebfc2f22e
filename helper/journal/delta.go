//go:build linux && (amd64 || arm64)

package journal

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// Old is a path as it was before a span of runs.
type Old struct {
	Path  string
	State State
	// Rewritten is set if the content may have changed. Content is then what it was.
	Rewritten bool
	Content   Content
	// Lost says why the content, or a part of a directory, was not kept.
	Lost string
	// Shared is set if the file was written to while it had other hard links.
	Shared bool
}

// New is a path as the span left it.
type New struct {
	Path  string
	State State
	// Doubt, if set, says why State may not be the runs' doing alone.
	Doubt string
}

// entry is an origin and what became of it. Either side may have no file.
type entry struct {
	Old
	New
	// unchanged is set if the file is known to be as it was.
	unchanged bool
}

// Delta is the net change of one file. A created one has no Old, and a deleted one no New.
type Delta struct {
	Kind Kind
	Old  Old
	New  New
}

// Path is where the file was left or, if it was deleted, where it had been.
func (d Delta) Path() string { return cmp.Or(d.New.Path, d.Old.Path) }

// Change words the delta for a list.
func (d Delta) Change(workspace string) Change {
	c := Change{Path: Relative(d.Path(), workspace), Kind: d.Kind}
	if d.Kind == Renamed {
		c.From = Relative(d.Old.Path, workspace)
	}
	return c
}

// Moves are the renames that last: of files that were there before and still
// are. Renaming a file aside and then removing it is none, and neither is
// writing a new file and renaming it into place.
type Moves struct{ forward, back prefixes }

// add takes an entry whose origin was renamed.
func (m *Moves) add(e *entry) {
	if !e.Old.State.Exists() || !e.New.State.Exists() || e.Old.State.IsDir() != e.New.State.IsDir() {
		return
	}
	if m.forward == nil {
		m.forward, m.back = prefixes{}, prefixes{}
	}
	m.forward[e.Old.Path], m.back[e.New.Path] = e.New.Path, e.Old.Path
}

// Forward returns the path that stands for an old one now. If a renamed file
// has taken that place, or one above it, there is none.
func (m Moves) Forward(old string) (now string, ok bool) {
	now = m.forward.translate(old)
	return now, m.back.translate(now) == old
}

// Back is the inverse of Forward.
func (m Moves) Back(now string) (old string, ok bool) {
	old = m.back.translate(now)
	return old, m.forward.translate(old) == now
}

// renames reports whether a file went further than its directory took it.
func (m Moves) renames(old, now string) bool {
	if m.forward[old] != now {
		return false
	}
	dir, ok := m.Forward(nofollow.Dir(old))
	return !ok || nofollow.Join(dir, path.Base(old)) != now
}

// deltas pairs the old side of each entry with the new side that stands for it,
// which may be another entry's. The result is sorted by path.
func (m Moves) deltas(entries []*entry) (deltas []Delta) {
	left := make(map[string]*entry, len(entries))
	for _, e := range entries {
		if e.New.State.Exists() {
			left[e.New.Path] = e
		}
	}
	for _, e := range entries {
		if !e.Old.State.Exists() {
			continue
		}
		var heir New
		if now, ok := m.Forward(e.Old.Path); ok && left[now] != nil {
			heir = left[now].New
			delete(left, now)
		}
		if d, changed := m.pair(e, heir); changed {
			deltas = append(deltas, d)
		}
	}
	for _, e := range left {
		deltas = append(deltas, Delta{Kind: Created, New: e.New})
	}
	slices.SortFunc(deltas, func(a, b Delta) int {
		return cmp.Or(strings.Compare(a.Path(), b.Path()), cmp.Compare(b.Kind, a.Kind))
	})
	return deltas
}

// pair compares an entry's old side with what stands for it now.
func (m Moves) pair(e *entry, now New) (d Delta, changed bool) {
	switch {
	case !now.State.Exists():
		return Delta{Kind: Deleted, Old: e.Old}, e.Old.State.Exists()
	case !e.Old.State.Exists():
		return Delta{Kind: Created, New: now}, true
	case m.renames(e.Old.Path, now.Path):
		return Delta{Renamed, e.Old, now}, true
	}
	isIntact := !e.Rewritten && e.Lost == "" && e.Old.State.Matches(now.State)
	return Delta{Modified, e.Old, now}, !isIntact && !e.unchanged
}

// learn takes in a record about the old side. The first has the metadata, and
// the first kindKept the content. dir is the directory of the record's run.
func (o *Old) learn(r *record, dir string) {
	if o.Path == "" {
		o.Path, o.State = r.path, r.state
	}
	if r.kind != kindKept || o.Rewritten || !o.State.Exists() {
		return
	}
	o.Lost = cmp.Or(o.Lost, r.lost)
	if o.State.IsRegular() {
		o.Rewritten, o.Shared = true, r.flags&flagInPlace != 0 && r.state.Links > 1
		o.Content = Content{dir: dir, name: r.blob, size: r.state.Size, mtime: r.state.Mtime, ino: r.state.Ino}
	}
}
