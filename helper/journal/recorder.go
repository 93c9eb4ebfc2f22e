//go:build linux && (amd64 || arm64)

package journal

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// Config describes a run to record.
type Config struct {
	Store   Store
	ID      string
	Command []string
	// Policy is the run's, and Env the helper's environment. Only an undo needs them.
	Policy policy.Policy
	Env    hostenv.Env
	// MaxSize bounds the bytes that the workspace's runs keep, and MaxAge how long this one is kept.
	MaxSize int64
	MaxAge  time.Duration
	// Covers reports whether changes at a path are recorded. What it says of a
	// directory that can be renamed must hold for all in it.
	Covers func(path string) bool
	// Undoes and Paths are as in Header. An undo makes no change that it cannot
	// record, and MaxSize does not keep it from recording.
	Undoes, Paths []string
	// Spare has the files that an undo removes just as the runs made them. They are evicted first.
	Spare map[string]bool
	// Pinned is set for an undo that replaces someone else's work. All that it
	// keeps, but for Spare, stays until MaxAge.
	Pinned bool
}

// Recorder writes one run's journal. It touches no file until the first change.
//
// It is safe for concurrent use, but the caller must keep other renames from
// coming between finding a Place and the call that it is passed to. A nil
// Recorder records nothing.
//
// What cannot be recorded is listed by Close, and does not stop the act. Only
// for an undo do the methods return errors of their own.
type Recorder struct {
	config Config

	mu sync.Mutex
	tracker
	writer  writer
	summary Summary
	closed  bool
}

// Place is a name in a directory that the caller holds open, or with an empty
// Name the file Dir itself. Path is where that is: absolute, clean and without symlinks.
type Place struct {
	Dir        int
	Name, Path string
}

// NewRecorder returns a Recorder, which has to be closed.
func NewRecorder(c Config) *Recorder {
	r := &Recorder{config: c}
	r.writer.config = &r.config
	return r
}

func (c *Config) isUndo() bool { return len(c.Undoes) > 0 }

// Wants reports whether a change at path has to be recorded. If not, the caller
// may skip every method but Rename.
func (r *Recorder) Wants(path string) bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, wanted := r.wants(path)
	return wanted
}

func (r *Recorder) wants(path string) (origin string, wanted bool) {
	origin, settled := r.lookup(path)
	return origin, !settled && r.covers(path)
}

func (r *Recorder) covers(path string) bool { return !r.closed && r.config.Covers(path) }

// Create comes before a call that makes the name, and fails if it exists.
func (r *Recorder) Create(p Place) error {
	return r.before(p, func(origin string, s State) []record {
		if s.Exists() {
			return nil
		}
		return []record{r.keep(p, origin, s, byCopy)}
	})
}

// Write comes before a file is opened for writing or truncated, gets another
// hard link, or has its extended attributes changed. It may not exist yet. For
// anything but a regular file, it is Alter.
func (r *Recorder) Write(p Place) error {
	return r.before(p, func(origin string, s State) []record {
		if s.Exists() && !s.IsRegular() {
			return r.note(nil, origin, s, false)
		}
		kept := r.keep(p, origin, s, byCopy)
		kept.flags |= flagInPlace
		return []record{kept}
	})
}

// Alter comes before a change of mode, owner or times.
func (r *Recorder) Alter(p Place) error {
	return r.before(p, func(origin string, s State) []record { return r.note(nil, origin, s, false) })
}

// before records what describe returns, if the path is wanted.
func (r *Recorder) before(p Place, describe func(origin string, s State) []record) error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	origin, wanted := r.wants(p.Path)
	if !wanted {
		return nil
	}
	s, err := StatAt(p.Dir, p.Name)
	if err != nil {
		return nil // the act will fail for the same reason
	}
	return r.commit(describe(origin, s), nil)
}

// Remove has act remove a file or an empty directory.
func (r *Recorder) Remove(p Place, act func() error) error {
	if r == nil {
		return act()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	origin, wanted := r.wants(p.Path)
	if !wanted {
		return act()
	}
	s, err := StatAt(p.Dir, p.Name)
	if err != nil || !s.Exists() {
		return act()
	}
	return r.commit(r.displace(p, origin, s), act)
}

// Rename has act rename a file, or exchange two.
func (r *Recorder) Rename(from, to Place, exchange bool, act func() error) error {
	if r == nil {
		return act()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	coversFrom, coversTo := r.covers(from.Path), r.covers(to.Path)
	tracksNeither := !r.tracks(from.Path) && !r.tracks(to.Path)
	if tracksNeither || !coversFrom && !coversTo {
		return act()
	}
	source, sourceErr := StatAt(from.Dir, from.Name)
	target, targetErr := StatAt(to.Dir, to.Name)
	// Between two links to one file, it does nothing: see rename(2).
	isFutile := sourceErr != nil || targetErr != nil || !source.Exists() || source.Ino == target.Ino
	if isFutile || coversFrom != coversTo && !sameMount(from.Dir, to.Dir) {
		return act()
	}
	switch {
	case !coversTo:
		return r.depart(from, act)
	case !coversFrom && exchange:
		return r.depart(to, act)
	}
	var records []record
	if origin, wanted := r.wants(to.Path); wanted && !exchange {
		records = r.displace(to, origin, target)
	}
	// What is settled needs no rename to bring it back.
	needsRecord := exchange || r.tracks(from.Path) || r.origins.touched(to.Path)
	if coversFrom && needsRecord {
		move := record{kind: kindRename, path: from.Path, other: to.Path}
		if exchange {
			move.kind = kindExchange
		}
		origin, settled := r.lookup(from.Path)
		records = r.note(records, origin, source, settled)
		if origin, settled = r.lookup(to.Path); exchange || settled {
			records = r.note(records, origin, target, settled)
		}
		records = append(records, unless(from, source), move)
	}
	return r.commit(records, act)
}

// tracks reports whether something at or beneath a path may not be settled.
func (r *Recorder) tracks(path string) bool {
	_, settled := r.lookup(path)
	return !settled || r.origins.touched(path)
}

func sameMount(a, b int) bool {
	mountOf := func(fd int) uint64 {
		var st unix.Statx_t
		_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &st) // at worst a needless copy is made
		return st.Mnt_id
	}
	return mountOf(a) == mountOf(b)
}

// Release comes before a removed file is used through a descriptor. If the
// journal holds the file by a link, it takes a copy instead: what it has kept
// must not change, and the command must find that the file has no links.
func (r *Recorder) Release(fd int) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if s, err := StatAt(fd, ""); err == nil && s.IsRegular() && !r.closed {
		r.writer.unshare(fd, s)
	}
}

// note gives an origin a record of its own, if it has none.
func (r *Recorder) note(records []record, origin string, s State, settled bool) []record {
	switch {
	case r.marks.get(origin) != 0:
		return records
	case settled: // by a directory above it, so nothing was there
		return append(records, record{kind: kindKept, path: origin})
	}
	return append(records, record{kind: kindNoted, path: origin, state: s})
}

// displace describes the end of whatever is at a place.
func (r *Recorder) displace(p Place, origin string, s State) []record {
	records := []record{r.keep(p, origin, s, byLink)}
	if s.IsDir() { // it is known to be empty only once it is gone
		records = append(records, unless(p, s))
	}
	return records
}

func unless(p Place, s State) record { return record{kind: kindUnless, path: p.Path, state: s} }

// depart copies a tree that act moves to where changes are not recorded.
func (r *Recorder) depart(p Place, act func() error) error {
	if err := r.keepTree(p); err != nil {
		return err
	}
	return act()
}

func (r *Recorder) keepTree(p Place) error {
	if !r.tracks(p.Path) {
		return nil
	}
	s, err := StatAt(p.Dir, p.Name)
	if err == nil && s.IsDir() {
		err = nofollow.Walk(p.Dir, p.Name, func(dir int, name string) error {
			return r.keepTree(Place{dir, name, p.Path + "/" + name})
		})
	}
	origin, wanted := r.wants(p.Path)
	if !wanted {
		return nil
	}
	kept := r.keep(p, origin, s, byCopy)
	if err != nil {
		kept.lost = "it could not be read: " + err.Error()
	}
	return r.commit([]record{kept}, nil)
}

// keep returns the record that settles an origin.
func (r *Recorder) keep(p Place, origin string, s State, how method) record {
	kept := record{kind: kindKept, path: origin, state: s}
	if r.marks.get(origin) != 0 {
		kept.flags = flagAgain
	}
	switch s.Type() {
	case unix.S_IFREG:
		var err error
		if kept.blob, err = r.writer.keep(p, origin, s, how); err != nil {
			kept.lost = err.Error()
		}
	case unix.S_IFCHR, unix.S_IFBLK:
		kept.lost = "it is a device"
	}
	return kept
}

// commit writes the records, and then calls act, if there is one. If that fails, they are taken back.
func (r *Recorder) commit(records []record, act func() error) error {
	start, unwritten := r.writer.append(records)
	err := r.refusal(records, unwritten)
	if err == nil && act != nil {
		err = act()
	}
	if err != nil {
		r.writer.retract(start, records)
		return err
	}
	for i := range records {
		rec := &records[i]
		if unwritten != nil && rec.kind == kindKept && rec.state.Exists() {
			r.summary.lose(Loss{Relative(rec.path, r.config.Store.Workspace), "the journal could not be written"})
		}
		r.apply(rec)
	}
	return nil
}

// refusal says why an undo must not go on to the act.
func (r *Recorder) refusal(records []record, unwritten error) error {
	if !r.config.isUndo() {
		return nil
	}
	for _, rec := range records {
		if rec.lost != "" {
			return fmt.Errorf("cannot keep what is there now: %s", rec.lost)
		}
	}
	return unwritten
}
