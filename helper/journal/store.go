//go:build linux && (amd64 || arm64)

package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// Store is the runs of one workspace.
type Store struct {
	// Root is the directory that holds the stores, or "" if there is none.
	Root string
	// Workspace is a real path.
	Workspace string
	// name is that of the store's directory, if Stores found it.
	name string
}

const nameBytes = 12

func (s Store) dir() string {
	if s.name == "" {
		sum := sha256.Sum256([]byte(s.Workspace))
		s.name = hex.EncodeToString(sum[:nameBytes])
	}
	return s.Root + "/" + s.name
}

// Stores lists the stores in root. One in which no run can be read has its own path for a Workspace.
func Stores(root string) (stores []Store, err error) {
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		if sum, err := hex.DecodeString(entry.Name()); err != nil || len(sum) != nameBytes || !entry.IsDir() {
			continue
		}
		s := Store{Root: root, name: entry.Name()}
		s.Workspace = s.dir()
		names, _ := s.runNames()
		for _, name := range names {
			if run := s.read(name); run.Workspace != "" {
				s.Workspace = run.Workspace
				break
			}
		}
		stores = append(stores, s)
	}
	return stores, ignoreAbsent(err)
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Status is how far a run's journal goes.
type Status uint8

const (
	// Finished has all of the run.
	Finished Status = iota
	// Running is still being written.
	Running
	// Interrupted ends early: the run was killed, its disk was full, or it is an undo that failed.
	Interrupted
	// Unreadable has no header that this release can read.
	Unreadable
)

// Run is what is known about a run without reading its records.
type Run struct {
	Header
	Status Status
	// End, Counts and Lost are set if the journal is sealed.
	End    time.Time
	Counts Counts
	Lost   int
	// Bytes is the space that the run takes.
	Bytes int64
	// Err says why the run is Unreadable.
	Err error

	dir         string
	sealed      bool
	pinned      bool
	ending      ending
	rebuildable int64
}

// runName sorts by time.
func runName(start time.Time, id string) string { return fmt.Sprintf("%016x-%s", start.UnixNano(), id) }

func parseRunName(name string) (start time.Time, id string, ok bool) {
	stamp, id, ok := strings.Cut(name, "-")
	nanos, err := strconv.ParseInt(stamp, 16, 64)
	return time.Unix(0, nanos), id, ok && err == nil
}

func (s Store) runNames() (names []string, err error) {
	if s.Root == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(s.dir())
	for _, entry := range entries {
		if _, _, ok := parseRunName(entry.Name()); ok && entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, ignoreAbsent(err)
}

// Exists reports whether the store has a run.
func (s Store) Exists() bool {
	names, _ := s.runNames()
	return len(names) > 0
}

// Size is the space that the runs take.
func (s Store) Size() (bytes int64) {
	runs, _ := s.Runs()
	for _, run := range runs {
		bytes += run.Bytes
	}
	return bytes
}

// Runs lists the runs, oldest first.
func (s Store) Runs() (runs []Run, err error) {
	names, err := s.runNames()
	for _, name := range names {
		if run := s.read(name); !run.isStillborn() {
			runs = append(runs, run)
		}
	}
	return runs, err
}

var errNoLog = errors.New("its journal has no log")

// isStillborn reports a run that was killed as it made its directory, or has not come further yet.
func (r Run) isStillborn() bool {
	if !errors.Is(r.Err, errNoLog) {
		return false
	}
	entries, _ := os.ReadDir(r.dir)
	return len(entries) == 0 || len(entries) == 1 && entries[0].Name() == logName
}

func (s Store) read(name string) Run {
	run := Run{Status: Unreadable, dir: s.dir() + "/" + name, Err: errNoLog}
	run.Start, run.ID, _ = parseRunName(name)
	run.pinned = unix.Access(run.dir+"/"+pinnedName, unix.F_OK) == nil
	log, err := os.Open(run.dir + "/" + logName)
	if err != nil {
		if ignoreAbsent(err) != nil {
			run.Err = err
		}
		run.Bytes = diskUsage(run.dir)
		return run
	}
	defer unlock(log)
	// The lock comes first, so that a run that ends meanwhile is not taken for killed.
	isRunning := unix.Flock(int(log.Fd()), unix.LOCK_SH|unix.LOCK_NB) == unix.EWOULDBLOCK
	state, _ := StatAt(int(log.Fd()), "")
	t, sealed := readTrailer(log, state.Size)
	if _, header, err := readHeader(log); err == nil {
		run.Header, run.Status, run.Err, run.sealed = header, Interrupted, nil, sealed
	} else if state.Size > 0 {
		run.Err = err
	}
	if !run.sealed {
		if isRunning && run.Err == nil {
			run.Status = Running
		}
		run.Bytes, run.rebuildable = diskUsage(run.dir), diskUsage(run.dir+"/"+rebuildableDir)
		return run
	}
	if run.ending = t.Ending; t.Ending == endedWell {
		run.Status = Finished
	}
	run.End, run.Bytes, run.Lost = time.Unix(0, t.End), t.Bytes, int(t.Lost)
	run.Counts = Counts{int(t.Created), int(t.Modified), int(t.Deleted), int(t.Renamed)}
	if t.Rebuildable > 0 {
		if state, _ := StatAt(unix.AT_FDCWD, run.dir+"/"+rebuildableDir); state.Exists() {
			run.rebuildable = t.Rebuildable
		} else {
			run.Bytes -= t.Rebuildable
		}
	}
	return run
}

func diskUsage(dir string) (bytes int64) {
	_ = nofollow.Walk(unix.AT_FDCWD, dir, func(parent int, name string) error {
		s, _ := StatAt(parent, name)
		if bytes += s.space; s.IsDir() {
			bytes += diskUsage(filepath.Join(dir, name))
		}
		return nil
	})
	return bytes
}

// ErrBusy means that a journal is being written, or is in use by an undo.
var ErrBusy = errors.New("a run or an undo is using it")

// lockFile takes a flock(2) lock without waiting. It lasts until unlock.
func lockFile(path string, how int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// On a file system without locks, all goes on without them.
	if unix.Flock(int(file.Fd()), how|unix.LOCK_NB) == unix.EWOULDBLOCK {
		_ = file.Close()
		return nil, ErrBusy
	}
	return file, nil
}

// unlock closes a locked file. Closing alone would leave the lock to any child
// that is being started meanwhile, and has a copy of the descriptor.
func unlock(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
	_ = file.Close()
}

// Lock keeps other undos out of the workspace, until release is called.
func (s Store) Lock() (release func(), err error) {
	dir, err := lockFile(s.dir(), unix.LOCK_EX)
	if err != nil {
		return func() {}, ignoreAbsent(err)
	}
	return func() { unlock(dir) }, nil
}

// Hold keeps the run from being evicted, until release is called.
func (r Run) Hold() (release func(), err error) {
	// The lock is on the directory: that on the log tells whether the run goes on.
	dir, err := lockFile(r.dir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	return func() { unlock(dir) }, nil
}

// remove deletes a part of the run's directory, or with "" all of it, unless it is in use.
func (r Run) remove(part string) error {
	dir, err := lockFile(r.dir, unix.LOCK_EX)
	if err != nil {
		return ignoreAbsent(err)
	}
	defer unlock(dir)
	if log, err := lockFile(r.dir+"/"+logName, unix.LOCK_SH); errors.Is(err, ErrBusy) {
		return err
	} else if err == nil {
		unlock(log)
	}
	return os.RemoveAll(filepath.Join(r.dir, part))
}

// Remove deletes all runs but those in use, for which it returns ErrBusy.
func (s Store) Remove() error {
	names, err := s.runNames()
	for _, name := range names {
		if failed := (Run{dir: s.dir() + "/" + name}).remove(""); failed != nil {
			err = failed
		}
	}
	s.removeIfEmpty()
	return err
}

// removeIfEmpty leaves a store that has runs to be measured again.
func (s Store) removeIfEmpty() {
	_ = os.Remove(s.dir() + "/" + usageName)
	_ = os.Remove(s.dir())
}
