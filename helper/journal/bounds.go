//go:build linux && (amd64 || arm64)

package journal

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// Bounds are kept at the end of a run that changed something, and when the disk
// runs out. Nothing here happens at a start.

const (
	// usageName is a file that spares most runs a look at all others. It has the
	// bytes that the store takes, and when that was last measured.
	usageName = "usage"
	// sweptName is a file in the root whose time is when expired runs were last removed.
	sweptName = "swept"
	// measureEvery is how soon expired runs go, and killed ones are counted.
	measureEvery = time.Hour
	// runOverhead is about what a run's directory takes, with the end of its log.
	runOverhead = 8 << 10
	// reserve is the free space that copies leave to the command, and to the log.
	reserve = 16 << 20
)

var errEvicted = errors.New("a build can make it again, and its space was needed")

// account adds a run's bytes to the store's, and evicts what is over the bounds.
func (s Store) account(bytes, maxSize int64) {
	file, err := os.OpenFile(s.dir()+"/"+usageName, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return // the next run measures the store
	}
	defer unlock(file)
	_ = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	var total, measured int64
	line := make([]byte, 64)
	n, _ := file.Read(line)
	_, err = fmt.Sscan(string(line[:n]), &total, &measured)
	if total += bytes; err != nil || total > maxSize || isDue(time.Unix(measured, 0)) {
		_ = file.Chmod(0o600) // see makeDir
		sweep(s.Root)
		total, measured = s.trim(maxSize), time.Now().Unix()
	}
	_, _ = file.WriteAt(fmt.Appendf(nil, "%20d %20d\n", total, measured), 0)
}

func isDue(last time.Time) bool { return time.Since(last).Abs() > measureEvery }

// trim evicts expired runs and those beyond maxSize, and returns the bytes that are left.
func (s Store) trim(maxSize int64) (total int64) {
	runs := s.expire()
	for _, run := range runs {
		total += run.evictable()
	}
	if total > maxSize {
		// With a tenth to spare, the next run need not do this again.
		total -= evict(runs, total-maxSize/10*9)
	}
	return total
}

// evictable is the bytes that eviction can free. Only these count against the
// bound, or one large pinned run would push all others out.
func (r Run) evictable() int64 {
	if r.pinned {
		return r.rebuildable
	}
	return r.Bytes
}

// unreadableAge is how long a run is kept whose own limit cannot be read.
const unreadableAge = 30 * 24 * time.Hour

// expire removes the runs whose time is up, and returns the others.
func (s Store) expire() (left []Run) {
	names, _ := s.runNames()
	for _, name := range names {
		run := s.read(name)
		if run.Status == Unreadable {
			run.Expires = run.Start.Add(unreadableAge)
		}
		// A run that took days is as old as its end.
		if run.sealed {
			run.Expires = run.Expires.Add(run.End.Sub(run.Start))
		}
		if time.Now().Before(run.Expires) || run.remove("") != nil {
			left = append(left, run)
		}
	}
	return left
}

// sweep expires the runs of every workspace, since some are never used again.
func sweep(root string) {
	stamp := root + "/" + sweptName
	if info, err := os.Stat(stamp); err == nil && !isDue(info.ModTime()) {
		return
	}
	_ = os.Remove(stamp)
	_ = os.WriteFile(stamp, nil, 0o600) // without it, the next run sweeps again
	stores, _ := Stores(root)
	for _, s := range stores {
		if len(s.expire()) == 0 {
			s.removeIfEmpty()
		}
	}
}

// evict frees the wanted bytes if it can: first what a build can make again,
// then whole runs, each from the oldest on. Runs that are in use or pinned stay.
func evict(runs []Run, wanted int64) (freed int64) {
	for i := range runs {
		if run := &runs[i]; freed < wanted && run.rebuildable > 0 && run.remove(rebuildableDir) == nil {
			freed, run.Bytes = freed+run.rebuildable, run.Bytes-run.rebuildable
		}
	}
	for _, run := range runs {
		if freed < wanted && !run.pinned && run.remove("") == nil {
			freed += run.Bytes
		}
	}
	return freed
}

// sizeBound is what the store is trimmed to as this run ends. An undo leaves
// that to the next run: it must not evict the runs that the user is walking back to.
func (c *Config) sizeBound() int64 {
	if c.isUndo() {
		return math.MaxInt64
	}
	return c.MaxSize
}

// fits reports whether this run may keep that many more bytes. Earlier runs make room when it ends.
func (w *writer) fits(bytes int64, rebuildable bool) bool {
	room := w.config.MaxSize - w.bytes - w.size
	if w.config.isUndo() || bytes <= room {
		return true
	}
	return !rebuildable && bytes <= room+w.rebuildable && w.evictOwn()
}

// evictOwn drops this run's rebuildable files.
func (w *writer) evictOwn() bool {
	if w.rebuildable == 0 || w.config.isUndo() || os.RemoveAll(w.path+"/"+rebuildableDir) != nil {
		return false
	}
	w.bytes, w.rebuildable, w.hasRebuildableDir = w.bytes-w.rebuildable, 0, false
	w.evictions++
	return true
}

// shortfall is how many bytes the disk lacks for a copy, beside the reserve.
func (w *writer) shortfall(bytes int64) int64 {
	var fs unix.Statfs_t
	if unix.Fstatfs(w.dir, &fs) != nil || fs.Blocks == 0 { // some file systems do not say
		return 0
	}
	free, size := int64(min(fs.Bavail, math.MaxInt64/uint64(fs.Bsize)))*fs.Bsize, int64(fs.Blocks)*fs.Bsize
	return bytes + min(reserve, size/16) - free
}

// makeRoom reports whether the disk has room for a copy. It evicts only if that
// can be enough, and never for a file that a build can make again.
func (w *writer) makeRoom(bytes int64, rebuildable bool) bool {
	wanted := w.shortfall(bytes)
	if wanted <= 0 || rebuildable {
		return wanted <= 0
	}
	w.free(wanted)
	return w.shortfall(bytes) <= 0
}

func (w *writer) free(wanted int64) {
	runs, _ := w.config.Store.Runs()
	evictable := w.rebuildable
	for _, run := range runs {
		if run.Status != Running {
			evictable += run.evictable()
		}
	}
	if evictable < wanted {
		return
	}
	if own := w.rebuildable; w.evictOwn() {
		wanted -= own
	}
	evict(runs, wanted)
}

// withSpace calls write, and once more if evicting may have helped.
func (w *writer) withSpace(write func() error) error {
	err := write()
	if isFull := errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT); isFull && !w.mayNotEvict {
		w.free(2 * runOverhead)
		err = write()
	}
	return err
}

// discard removes the directory of a run that turned out to have changed nothing.
func (w *writer) discard() {
	_ = os.RemoveAll(w.path)
	w.close()
}

// buildDirs remembers which directories hold what a build can make again. Once
// seen as such, one stays so, for rm -rf takes the tag before it is done.
type buildDirs map[string]bool

// maxBuildDirs bounds the memory. Forgetting only changes the order of eviction.
const maxBuildDirs = 16 << 10

// holds reports whether dir is or lies in a node_modules, or a directory that
// is tagged as in https://bford.info/cachedir/. Those above the workspace do not count.
func (b *buildDirs) holds(dir, workspace string) bool {
	is, known := (*b)[dir]
	if known || dir == workspace || dir == "/" {
		return is
	}
	if is = path.Base(dir) == "node_modules" || b.holds(nofollow.Dir(dir), workspace); !is {
		tag, _ := StatAt(unix.AT_FDCWD, dir+"/CACHEDIR.TAG")
		is = tag.IsRegular()
	}
	if *b == nil || len(*b) >= maxBuildDirs {
		*b = buildDirs{}
	}
	(*b)[dir] = is
	return is
}
