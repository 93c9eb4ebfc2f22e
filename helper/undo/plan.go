//go:build linux && (amd64 || arm64)

package undo

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/policy"
)

// step is a delta that has yet to be undone.
type step struct {
	journal.Delta
	// removes and moves say what becomes of the file at New.Path. With neither it stays.
	removes, moves bool
	// makes is set if the file at Old.Path is made anew, or gets its content back.
	// Otherwise, if there is one, only its metadata is restored.
	makes bool
	// inPlace is set if the content goes back into the inode that is there.
	inPlace bool
	// hasLateWrites is set if the kept file was written to after its removal.
	hasLateWrites bool
	// staged is where a file that moves waits for its old place to be free.
	staged string
}

// plan compares the deltas with the files as they are. It changes nothing.
type plan struct {
	workspace string
	moves     journal.Moves
	cursor    nofollow.Cursor

	steps           []*step
	conflicts, lost []journal.Loss
	// vacated has the present paths that the steps clear, and made the old directories that they put back.
	vacated, made map[string]bool
	// inodes has the old paths of each file, and rewritten the files that a step restores in place.
	inodes    map[uint64][]*journal.Old
	rewritten map[uint64]bool
}

const whyChanged = "it has changed since"

func newPlan(deltas []journal.Delta, moves journal.Moves, workspace string) *plan {
	p := &plan{
		workspace: workspace, moves: moves, vacated: map[string]bool{}, made: map[string]bool{},
		inodes: map[uint64][]*journal.Old{}, rewritten: map[uint64]bool{},
	}
	defer p.cursor.Reset()
	for i := range deltas {
		if old := &deltas[i].Old; old.State.Exists() {
			p.inodes[old.State.Ino] = append(p.inodes[old.State.Ino], old)
		}
	}
	for _, d := range deltas {
		if s := p.consider(d); s != nil {
			p.steps = append(p.steps, s)
			if s.removes || s.moves {
				p.vacated[s.New.Path] = true
			}
			if s.Old.State.IsDir() && (s.makes || s.moves) {
				p.made[s.Old.Path] = true
			}
		}
	}
	// These checks depend on what all other steps do.
	p.steps = slices.DeleteFunc(p.steps, func(s *step) bool {
		if s.removes {
			p.checkStrays(s.New)
		}
		p.noteShared(s)
		needsPlace := s.Kind == journal.Deleted || s.Kind == journal.Renamed
		return needsPlace && !p.checkDestination(s)
	})
	return p
}

func (p *plan) conflict(path, why string) {
	p.conflicts = append(p.conflicts, journal.Loss{Path: journal.Relative(path, p.workspace), Why: why})
}

func (p *plan) lose(path, why string) {
	p.lost = append(p.lost, journal.Loss{Path: journal.Relative(path, p.workspace), Why: why})
}

// consider returns nil if there is nothing to do, or nothing that can be done.
func (p *plan) consider(d journal.Delta) *step {
	hasLateWrites := d.Old.AcceptLateWrites()
	s := &step{Delta: d, hasLateWrites: hasLateWrites}
	if d.Kind == journal.Deleted {
		if s.makes = p.canMake(d.Old); !s.makes {
			return nil
		}
		return s
	}
	present, err := journal.Stat(&p.cursor, d.New.Path)
	if err != nil {
		p.conflict(d.New.Path, "it cannot be examined: "+err.Error())
		present = d.New.State
	}
	switch {
	case d.Kind == journal.Created && !present.Exists(), d.Kind == journal.Modified && p.isRestored(d.Old, d.New.Path, present):
		return nil
	case d.Kind == journal.Created:
		s.removes = true
	default:
		isSameType := present.Type() == d.Old.State.Type()
		s.moves = d.Kind == journal.Renamed && present.Exists() && present.IsDir() == d.Old.State.IsDir()
		needsMaking := !isSameType || d.Old.Rewritten || present.Target != d.Old.State.Target
		if isGone := !isSameType && d.Old.State.IsRegular() && !d.Old.Rewritten; isGone {
			p.checkUnchanged(s, present)
			p.lose(d.Old.Path, "it is gone, and the journal has no copy, since the run left its content alone")
			return nil
		}
		canOnlyMove := s.moves && isSameType
		if s.makes = needsMaking && p.canMake(d.Old); needsMaking && !s.makes && !canOnlyMove {
			return nil
		}
		s.removes = d.Kind == journal.Modified && present.Exists() && present.IsDir() != d.Old.State.IsDir()
		s.inPlace = s.makes && p.needsSameInode(d, present)
	}
	p.checkUnchanged(s, present)
	if s.inPlace && d.Old.Shared && p.rewritten[present.Ino] { // the step for another of its links does it
		s.makes, s.inPlace = false, false
	} else if s.inPlace && d.Old.Shared {
		p.rewritten[present.Ino] = true
	}
	return s
}

// checkUnchanged finds out whether the step would take away anyone else's work.
func (p *plan) checkUnchanged(s *step, present journal.State) {
	switch replaces := !present.IsDir() && (s.removes || s.makes); {
	case s.New.State.IsDir() && present.IsDir():
		// Its entries have steps of their own. What is at stake is its mode, owner and attributes.
		isOverwritten := s.Old.State.IsDir() && !present.Matches(s.Old.State)
		if isOverwritten && s.New.Doubt == "" && !present.Matches(s.New.State) {
			p.conflict(s.New.Path, whyChanged)
		}
	case !present.Exists():
		p.conflict(s.New.Path, "it has been removed or renamed since")
	case !present.Matches(s.New.State):
		p.conflict(s.New.Path, whyChanged)
	case replaces && s.New.Doubt != "":
		p.conflict(s.New.Path, s.New.Doubt)
	}
}

// needsSameInode reports whether replacing a file by a copy will not do: its
// other links would keep the change, or the run could write the file but
// perhaps not its directory.
func (p *plan) needsSameInode(d journal.Delta, present journal.State) bool {
	if !present.IsRegular() || !d.Old.State.IsRegular() || present.Ino != d.Old.State.Ino {
		return false
	} else if d.Old.Shared {
		// A link that was kept only after a write through another has other content.
		return !slices.ContainsFunc(p.inodes[present.Ino], func(link *journal.Old) bool {
			return link.Path != d.Old.Path && !isSameVersion(*link, d.Old)
		})
	}
	return present.Links == 1 && !policy.Within(d.New.Path, p.workspace)
}

func isSameVersion(a, b journal.Old) bool {
	return a.State.Matches(b.State) && a.Content.Equal(b.Content)
}

func (p *plan) noteShared(s *step) {
	if s.Old.Shared && s.makes && !p.rewritten[s.Old.State.Ino] {
		p.lose(s.Old.Path, "it is restored, but its other hard links may keep what was written to it")
	}
}

// canMake reports whether the journal has what it takes to make a file again, and notes what it lacks.
func (p *plan) canMake(old journal.Old) bool {
	why := old.Lost
	if why == "" && old.State.IsRegular() {
		if fd, err := old.Content.Open(); err != nil {
			why = err.Error()
		} else {
			_ = unix.Close(fd)
		}
	}
	if why != "" {
		p.lose(old.Path, why)
	}
	return why == "" || old.State.IsDir()
}

// isRestored reports whether the file at path is as it was already.
func (p *plan) isRestored(old journal.Old, path string, present journal.State) bool {
	return present.Matches(old.State) && (!old.Rewritten || old.Content.EqualTo(&p.cursor, path))
}

// checkStrays finds entries that the runs did not make in a directory that is to go.
func (p *plan) checkStrays(left journal.New) {
	dir := left.Path
	parent, name, err := p.cursor.Parent(dir)
	if err != nil {
		return
	}
	s, _ := journal.StatAt(parent, name)
	// The run could not list a directory that it had closed. Its time tells that no entry has come since.
	isAsLeft := left.Doubt == "" && s.Matches(left.State) && s.Mtime == left.State.Mtime
	if !s.IsDir() || isAsLeft && unix.Faccessat(parent, name, unix.R_OK|unix.X_OK, 0) == unix.EACCES {
		return
	}
	names, err := nofollow.List(parent, name)
	if err != nil {
		p.conflict(dir, "it cannot be listed: "+err.Error())
	}
	for _, name := range names {
		if !p.vacated[dir+"/"+name] {
			p.conflict(dir+"/"+name, "it has been added since, to a directory that the undo removes")
		}
	}
}

// checkDestination looks at the place that a file goes back to, and reports whether it still has to.
func (p *plan) checkDestination(s *step) bool {
	oldDir := nofollow.Dir(s.Old.Path)
	dir, ok := p.moves.Forward(oldDir)
	if !ok { // the directory will be made anew
		return true
	}
	if _, err := p.cursor.Dir(dir); err != nil && !p.made[oldDir] {
		p.conflict(s.Old.Path, "its directory is gone, or cannot be reached: "+err.Error())
		return true
	}
	at := nofollow.Join(dir, path.Base(s.Old.Path))
	switch present, _ := journal.Stat(&p.cursor, at); {
	case !present.Exists(), p.vacated[at]:
	case !s.moves && p.isRestored(s.Old, at, present):
		return false
	case !s.moves && present.IsDir() && s.Old.State.IsDir():
	default:
		p.conflict(at, "something else has taken its place")
	}
	return true
}

// checkOverlaps finds paths that another run changed while one of these went
// on. What these runs left there may be the other's work.
func (p *plan) checkOverlaps(runs, history []Run) {
	for _, other := range history {
		isChosen := slices.ContainsFunc(runs, func(run Run) bool { return run.ID == other.ID })
		if isChosen || other.Undone || !slices.ContainsFunc(runs, other.overlaps) {
			continue
		}
		span, err := load([]Run{other})
		if err != nil {
			continue
		}
		theirs := map[string]journal.Delta{}
		for _, d := range span.Deltas {
			theirs[d.Path()] = d
		}
		for _, s := range p.steps {
			d, isShared := theirs[s.Path()]
			isInTurn := d.New.State.Matches(s.Old.State) || d.Old.State.Matches(s.New.State)
			if isShared && !isInTurn {
				p.conflict(s.Path(), "run "+journal.ShortID(other.ID)+" changed it at the same time")
			}
		}
	}
}

func (r Run) overlaps(other Run) bool {
	end := func(run Run) time.Time {
		if run.Status == journal.Running {
			return time.Now()
		}
		return cmp.Or(run.End, run.Start)
	}
	return r.Start.Before(end(other)) && other.Start.Before(end(r))
}

// spare returns the files that the runs made, and that no one has touched since.
func (p *plan) spare() map[string]bool {
	contested, spare := map[string]bool{}, map[string]bool{}
	for _, c := range p.conflicts {
		contested[c.Path] = true
	}
	for _, s := range p.steps {
		if s.Kind == journal.Created && !contested[journal.Relative(s.New.Path, p.workspace)] {
			spare[s.New.Path] = true
		}
	}
	return spare
}

// sorted returns each path once, in order.
func sorted(losses []journal.Loss) []journal.Loss {
	slices.SortStableFunc(losses, func(a, b journal.Loss) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(losses, func(a, b journal.Loss) bool { return a.Path == b.Path })
}
