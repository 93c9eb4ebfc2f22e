//go:build linux && (amd64 || arm64)

package journal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// Span is the net effect of some runs, as if they were one.
type Span struct {
	// Deltas are sorted by path. What a renamed directory merely took along has none.
	Deltas []Delta
	Moves  Moves
	// Gaps says which journals end early, so that changes may be missing.
	Gaps []string
}

// Why a file's last state may not be the runs' doing alone.
const (
	doubtBetween  = "it was changed between the runs"
	doubtUnsealed = "the run's journal ends early, so it may have changed since"
)

// spanReader has the origins and entries of the runs so far.
type spanReader struct {
	origins origins
	entries map[string]*entry
	moved   map[string]bool
	gaps    []string
}

// Load reads runs, which are in order. Where a journal does not say how its run
// left a path, the present state stands in, with a Doubt.
func Load(runs []Run) (*Span, error) {
	s := spanReader{entries: map[string]*entry{}, moved: map[string]bool{}}
	for _, run := range runs {
		if err := cmp.Or(run.Err, s.read(run)); err != nil {
			return nil, fmt.Errorf("cannot read run %s: %w: what it kept is in %s", ShortID(run.ID), err, run.dir)
		}
	}
	span, present := &Span{Gaps: s.gaps}, s.origins.inverse()
	for origin, e := range s.entries {
		e.Old.Path, e.New.Path = origin, present.translate(origin)
		if s.moved[origin] {
			span.Moves.add(e)
		}
	}
	span.Deltas = span.Moves.deltas(slices.Collect(maps.Values(s.entries)))
	return span, nil
}

func (s *spanReader) read(run Run) error {
	log, err := os.Open(run.dir + "/" + logName)
	if err != nil {
		return err
	}
	defer log.Close()
	r, err := replay(log)
	if err != nil {
		return err
	}
	isWhole := r.end == nil && run.ending != endedUnseen
	switch {
	case isWhole:
	case r.end != nil && run.sealed || errors.Is(r.end, errDamaged):
		s.gaps = append(s.gaps, fmt.Sprintf("the journal of run %s is damaged, and lacks its later changes: what it kept is in %s", ShortID(run.ID), run.dir))
	case run.Status != Running && len(run.Undoes) == 0:
		s.gaps = append(s.gaps, fmt.Sprintf("run %s was killed, or filled the disk: if it went on after that, its journal lacks the rest", ShortID(run.ID)))
	}
	if r.end != nil {
		r.surveyNow()
	}
	s.merge(r, run, isWhole)
	return nil
}

// merge adds a run. Its origins are paths as the earlier runs left them.
func (s *spanReader) merge(r *runRecords, run Run, isWhole bool) {
	// earlier has the state in which earlier runs left each entry that this one touches.
	earlier := map[*entry]State{}
	for i := range r.before {
		rec := &r.before[i]
		if r.left[rec.path].flags&flagSame != 0 {
			continue
		}
		e, isNew := s.entry(rec.path)
		if _, seen := earlier[e]; !seen {
			if earlier[e] = e.New.State; !isNew && !isSameFile(e.New.State, rec.state) {
				e.Doubt = doubtBetween
			}
			e.New.State = State{}
		}
		e.learn(rec, run.dir)
	}
	for path, rec := range r.left {
		if rec.flags&flagSame != 0 {
			continue
		}
		e, _ := s.entry(path)
		e.learn(&record{path: path}, "") // without an earlier record, nothing was there
		e.New.State = rec.state
		if isAsBefore := isSameFile(earlier[e], rec.state); !isWhole && !isAsBefore {
			e.Doubt = doubtUnsealed
		} else if rec.flags&flagUnknown != 0 {
			e.Doubt = doubtUnknown
		}
	}
	for path := range r.moved {
		origin, _ := s.origins.of(path)
		s.moved[origin] = true
	}
	for _, rec := range r.renames {
		s.origins.exchange(rec.path, rec.other)
	}
}

// isSameFile is Matches, but for the mode of a directory, which is no one's work.
func isSameFile(a, b State) bool { return a.Matches(b) || a.IsDir() && b.IsDir() }

// entry returns the entry of a path as the runs so far left it.
func (s *spanReader) entry(path string) (e *entry, isNew bool) {
	origin, _ := s.origins.of(path)
	if e = s.entries[origin]; e != nil {
		return e, false
	}
	e = new(entry)
	s.entries[origin] = e
	// What lies in a directory that the span made was not there before it.
	if above := s.entries[nofollow.Dir(origin)]; above != nil && !above.Old.State.IsDir() {
		e.Old.Path = origin
		return e, false
	}
	return e, true
}

// Content is a kept file.
type Content struct {
	dir, name string
	size      int64
	mtime     unix.Timespec
	ino       uint64
	// isLive is set by AcceptLateWrites: the file may change yet again.
	isLive bool
}

// AcceptLateWrites reports whether the file was kept by a link and written to
// afterwards, as through a descriptor that was still open. There is no other
// copy, so o then describes it as it is now.
func (o *Old) AcceptLateWrites() bool {
	c := &o.Content
	if strings.TrimPrefix(c.name, rebuildableDir+"/") != linkName(State{Ino: c.ino}) {
		return false
	}
	now, _ := StatAt(unix.AT_FDCWD, c.dir+"/"+c.name)
	isKeptInode := now.IsRegular() && now.Ino == c.ino
	if isIntact := now.Size == c.size && now.Mtime == c.mtime; !isKeptInode || isIntact {
		return false
	}
	c.size, c.mtime, c.isLive = now.Size, now.Mtime, true
	o.State.Size, o.State.Mtime = now.Size, now.Mtime
	return true
}

// Open returns a descriptor for reading. It fails if the file is not as it was kept.
func (c Content) Open() (int, error) {
	if c.name == "" {
		return -1, errors.New("another program changed it during the run")
	}
	path := c.dir + "/" + c.name
	fd, err := nofollow.Open(unix.AT_FDCWD, path)
	if err == unix.EACCES && unix.Chmod(path, 0o600) == nil { // a link has the mode that the file had
		fd, err = nofollow.Open(unix.AT_FDCWD, path)
	}
	if err == unix.ENOENT && isRebuildable(c.name) {
		return -1, errEvicted
	} else if err != nil {
		return -1, fmt.Errorf("its copy %s cannot be read: %w", path, err)
	}
	// The journal's file system may keep coarser times than the workspace's.
	s, err := StatAt(fd, "")
	isSameTime := s.Mtime == c.mtime || s.Mtime.Nsec == 0 && s.Mtime.Sec == c.mtime.Sec
	isAsKept := c.isLive || s.Size == c.size && isSameTime
	if err != nil || !s.IsRegular() || !isAsKept {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("its copy %s has changed", path)
	}
	return fd, nil
}

// Size is the length of the content.
func (c Content) Size() int64 { return c.size }

// EqualTo reports whether the regular file at path has this content.
func (c Content) EqualTo(cursor *nofollow.Cursor, path string) bool {
	dir, name, err := cursor.Parent(path)
	if err != nil {
		return false
	}
	if s, _ := StatAt(dir, name); !s.IsRegular() || s.Size != c.size {
		return false
	}
	return c.equals(func() (int, error) { return nofollow.Open(dir, name) })
}

// Equal reports whether two kept files have the same content.
func (c Content) Equal(other Content) bool { return c.size == other.size && c.equals(other.Open) }

func (c Content) equals(open func() (int, error)) bool {
	kept, err := c.Open()
	if err != nil {
		return false
	}
	defer unix.Close(kept)
	other, err := open()
	if err != nil {
		return false
	}
	defer unix.Close(other)
	return nofollow.Equal(kept, other, c.size)
}
