//go:build linux && (amd64 || arm64)

package journal

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// surveyor finds out how a run left the paths that it has recorded.
type surveyor struct {
	*tracker
	present prefixes
	cursor  nofollow.Cursor
}

func newSurveyor(t *tracker) *surveyor { return &surveyor{tracker: t, present: t.origins.inverse()} }

const doubtUnknown = "it could not be examined when the run ended"

// look finds what lies at an origin's present path. Where a closed directory is
// in the way, it takes a file of the type presumed to be there, or none for 0.
func (s *surveyor) look(origin string, presumed uint32) New {
	now := New{Path: s.present.translate(origin)}
	var err error
	if now.State, err = Stat(&s.cursor, now.Path); err != nil {
		now.State, now.Doubt = State{Mode: presumed}, doubtUnknown
	}
	return now
}

// survey visits a record's origin, unless a later record has more on it, and all that the run made beneath it.
func (s *surveyor) survey(r *record, visit func(origin string, r *record, now New)) {
	isLast := r.kind == kindKept || r.kind == kindNoted && s.marks.get(r.path)&markKept == 0
	if !isLast {
		return
	}
	// What is presumed gone comes back whole, and what is presumed new is removed if it is there.
	presumed := cmp.Or(r.state.Type(), unix.S_IFREG)
	if r.kind == kindKept && r.state.Exists() {
		presumed = 0
	}
	now := s.look(r.path, presumed)
	visit(r.path, r, now)
	if r.kind == kindKept && now.State.IsDir() && r.lost == "" {
		dir, name, _ := s.cursor.Parent(now.Path) // look has just opened it
		s.walk(dir, name, now.Path, visit)
	}
}

// walk passes over what it cannot list. Undo stops at entries that have no record.
func (s *surveyor) walk(parent int, name, path string, visit func(origin string, r *record, now New)) {
	_ = nofollow.Walk(parent, name, func(dir int, name string) error {
		now := New{Path: path + "/" + name}
		origin, _ := s.origins.of(now.Path)
		if s.marks.get(origin) != 0 {
			return nil
		}
		if now.State, _ = StatAt(dir, name); now.State.Exists() {
			visit(origin, nil, now)
		}
		if now.State.IsDir() {
			s.walk(dir, name, now.Path, visit)
		}
		return nil
	})
}

// frameRecords keeps a frame of long paths under maxFrame.
const frameRecords = 128

// batchSize bounds the entries in renamed places that Close holds at a time. A file that is
// replaced by way of renames, with its two sides in different batches, is
// summed up as deleted and created. Span has no such bound.
const batchSize = 4096

// closer ends a run.
type closer struct {
	*Recorder
	*surveyor
	moves   Moves
	parents nofollow.Cursor
	entries []*entry
	left    []record
	// needless are the kept files that turned out to equal the present ones.
	needless []blobSpace
}

type blobSpace struct {
	blob  string
	space int64
}

// Close notes how the run left each path, and evicts what is over the bounds.
// Nothing is recorded after it. A run that changed nothing leaves no trace.
func (r *Recorder) Close() Summary { return r.CloseAfter(nil) }

// CloseAfter is Close for an undo, which counts as done only if failure is nil.
func (r *Recorder) CloseAfter(failure error) Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := &r.writer
	if r.closed {
		return r.summary
	}
	r.closed = true
	isDoneUndo := r.config.isUndo() && failure == nil
	if isDoneUndo {
		_ = w.open() // even with nothing to do, it marks the runs as undone
	}
	if w.log != nil {
		c := closer{Recorder: r, surveyor: newSurveyor(&r.tracker)}
		c.surveyAll()
		if isEmpty := r.summary.Counts == (Counts{}) && r.summary.Lost == 0; isEmpty && !isDoneUndo && w.err == nil {
			w.discard()
		} else {
			how := endedWell
			if failure != nil {
				how = endedOnFault
			}
			// While the run is locked, it cannot be evicted itself.
			r.config.Store.account(c.seal(how, time.Now()), r.config.sizeBound())
			w.close()
		}
	}
	r.summary.Err = w.err
	slices.SortStableFunc(r.summary.Changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return r.summary
}

func (c *closer) surveyAll() {
	defer c.cursor.Reset()
	defer c.parents.Reset()
	for origin := range c.surveyor.moved {
		e := entry{Old: Old{Path: origin, State: State{Mode: unix.S_IFREG}}}
		if c.surveyor.wasDir(origin) {
			e.Old.State.Mode = unix.S_IFDIR
		}
		e.New = c.look(origin, e.Old.State.Mode)
		c.moves.add(&e)
	}
	log, _, err := readHeader(c.writer.log)
	if err != nil {
		c.writer.err = cmp.Or(c.writer.err, err)
		return
	}
	// It ends at the end of the file, past the frames that are appended meanwhile.
	_ = log.frames(func(records []record) {
		for i := range records {
			c.survey(&records[i], c.visit)
		}
	})
	c.writeLeft()
	c.pairEntries()
}

func (c *closer) visit(origin string, r *record, now New) {
	e, left := entry{New: now}, record{kind: kindLeft, path: origin, state: now.State}
	_, renamed := c.surveyor.origins.of(now.Path)
	if r != nil {
		e.learn(r, c.writer.path)
		if r.flags&flagAgain != 0 {
			e.Rewritten = true // there is no comparing: the first state is in an earlier record
		} else if e.unchanged = renamed == 0 && c.isUnchanged(&e); e.unchanged {
			left.flags = flagSame
			c.needless = append(c.needless, blobSpace{r.blob, now.State.space})
		}
	}
	if now.Doubt != "" {
		left.flags = flagUnknown
	}
	if now.State.Exists() || left.flags != 0 {
		if c.left = append(c.left, left); len(c.left) == frameRecords {
			c.writeLeft()
		}
	}
	if renamed == 0 {
		if d, changed := c.moves.pair(&e, now); changed {
			c.sumUp(&d)
		}
	} else if c.entries = append(c.entries, new(e)); len(c.entries) == batchSize {
		c.pairEntries()
	}
}

// isUnchanged reports whether a file was only opened for writing, or written
// back as it was. Times cannot tell: they are coarse, and mmap may not set them.
func (c *closer) isUnchanged(e *entry) bool {
	if !e.Rewritten || !e.Old.State.Matches(e.New.State) {
		return false
	} else if e.Content.name == "" {
		return e.Old.State.Ino == e.New.State.Ino
	}
	return e.Content.EqualTo(&c.parents, e.New.Path)
}

func (c *closer) writeLeft() {
	_, _ = c.writer.append(c.left) // the writer keeps the error
	c.left = c.left[:0]
}

func (c *closer) pairEntries() {
	for _, d := range c.moves.deltas(c.entries) {
		c.sumUp(&d)
	}
	c.entries = c.entries[:0]
}

func (c *closer) sumUp(d *Delta) {
	workspace := c.config.Store.Workspace
	c.summary.Counts.Add(d.Kind)
	if !c.isImplied(d) {
		c.summary.list(d.Change(workspace))
	}
	if why := cmp.Or(d.Old.Lost, c.evicted(d.Old.Content)); why != "" {
		c.summary.lose(Loss{Relative(d.Old.Path, workspace), why})
	}
}

// evicted says so if a kept file has had to make room during this very run.
func (c *closer) evicted(kept Content) string {
	if c.writer.evictions == 0 || !isRebuildable(kept.name) {
		return ""
	} else if s, _ := StatAt(c.writer.dir, kept.name); s.Exists() {
		return ""
	}
	return errEvicted.Error()
}

// isImplied reports whether the directory above was itself created, or deleted.
func (c *closer) isImplied(d *Delta) bool {
	switch dir := nofollow.Dir(d.Path()); d.Kind {
	case Created:
		old, ok := c.moves.Back(dir)
		return !ok || !c.surveyor.wasDir(old)
	case Deleted:
		now, ok := c.moves.Forward(dir)
		_, err := c.parents.Dir(now)
		return !ok || nofollow.Missing(err)
	}
	return false
}

// seal writes the trailer. Only then may needless files go: a log without it counts on them.
func (c *closer) seal(how ending, end time.Time) (bytes int64) {
	w, n := &c.writer, c.summary.Counts
	for _, r := range c.needless {
		if r.blob != "" {
			w.count(r.blob, -r.space)
		}
	}
	t := trailer{
		kindTrailer, how, end.UnixNano(), max(w.bytes, 0) + w.size + runOverhead, max(w.rebuildable, 0),
		int64(n.Created), int64(n.Modified), int64(n.Deleted), int64(n.Renamed), int64(c.summary.Lost),
	}
	if w.write(frame(nil, t.code)) == nil {
		for _, r := range c.needless {
			_ = unix.Unlinkat(w.dir, r.blob, 0)
		}
	}
	return t.Bytes
}

func (s *Summary) list(c Change) {
	if len(s.Changes) < MaxListed {
		s.Changes = append(s.Changes, c)
	} else {
		s.Unlisted++
	}
}

func (s *Summary) lose(l Loss) {
	if s.Lost++; len(s.NotKept) < MaxListed {
		s.NotKept = append(s.NotKept, l)
	}
}
