//go:build linux && (amd64 || arm64)

package undo

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/journal"
)

var seeds = flag.Int("seeds", 80, "how many random histories to try")

// names are few, so that calls meet. One is not UTF-8, and one sorts between a directory and its entries.
var names = []string{"a", "b", "c", "a-\xff\n"}

// chaos makes random changes.
type chaos struct {
	command
	*rand.Rand
}

func (c chaos) existing() string {
	var paths []string
	for _, top := range []string{c.dir, c.temp} {
		_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error {
			if path != top {
				paths = append(paths, path)
			}
			return nil
		})
	}
	if len(paths) == 0 {
		return c.path("a")
	}
	return paths[c.IntN(len(paths))]
}

func (c chaos) anyPath() string {
	name := names[c.IntN(len(names))]
	switch path := c.existing(); c.IntN(10) {
	case 0:
		return c.temp + "/" + name
	case 1, 2:
		return c.path(name)
	case 3, 4, 5:
		return path
	default:
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			return path + "/" + name
		}
		return filepath.Dir(path) + "/" + name
	}
}

func (c chaos) text() string { return strings.Repeat(fmt.Sprintf("%04d\n", c.IntN(1e4)), c.IntN(3)) }

// isLinked reports a file with other names. A change through one of them is beyond the journal.
func isLinked(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1
}

// step makes one call, which may well fail.
func (c chaos) step() {
	old, path := c.existing(), c.anyPath()
	call := c.IntN(24)
	changesInode := call < 11 || call == 16
	if changesInode && (isLinked(old) || isLinked(path)) {
		return
	}
	var err error
	switch call {
	case 0, 1, 2, 3:
		err = c.write(path, c.text())
	case 4:
		err = c.open(old, unix.O_RDWR, func(fd int) error { return nil })
	case 5:
		err = c.open(old, unix.O_RDWR, func(fd int) error { return unix.Ftruncate(fd, c.Int64N(8)) })
	case 6:
		err = c.open(path, unix.O_RDWR|unix.O_CREAT, func(fd int) error {
			_, err := unix.Pwrite(fd, []byte("sparse"), 20000)
			return errors.Join(err, unix.Ftruncate(fd, 50000))
		})
	case 7:
		err = c.open(old, unix.O_RDWR, c.mapAndKeepTime)
	case 8:
		err = c.open(old, unix.O_RDWR, func(fd int) error { return unix.Fsetxattr(fd, "user.test", []byte(c.text()), 0) })
	case 9:
		err = c.chmod(old, []uint32{0o755, 0o700, 0o555, 0o500}[c.IntN(4)])
	case 10:
		err = c.alter(old, func(p journal.Place) error {
			t := unix.Timespec{Sec: c.Int64N(1e9), Nsec: c.Int64N(1e9)}
			return unix.UtimesNanoAt(p.Dir, p.Name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
		})
	case 11, 12, 13:
		err = c.mkdir(path)
	case 14:
		err = c.symlink([]string{"a", "..", c.temp}[c.IntN(3)], path)
	case 15:
		err = c.create(path, func(p journal.Place) error { return unix.Mknodat(p.Dir, p.Name, unix.S_IFIFO|0o644, 0) })
	case 16:
		err = c.link(old, path)
	case 17:
		err = c.unlink(old, c.IntN(2)*unix.AT_REMOVEDIR)
	case 18:
		err = c.removeAll(old)
	case 19:
		path = c.existing()
		err = c.rename(old, path, unix.RENAME_EXCHANGE)
	default:
		err = c.rename(old, path, uint(c.IntN(5)/4*unix.RENAME_NOREPLACE))
	}
	c.Logf("call %d on %q and %q: %v", call, journal.Relative(old, c.dir), journal.Relative(path, c.dir), err)
}

// mapAndKeepTime changes a file so that neither its size nor its time tells.
func (c chaos) mapAndKeepTime(fd int) error {
	s, _ := journal.StatAt(fd, "")
	data, err := unix.Mmap(fd, 0, int(s.Size), unix.PROT_WRITE|unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	data[0]++
	c.must(unix.Munmap(data))
	return unix.UtimesNanoAt(fd, "", []unix.Timespec{s.Atime, s.Mtime}, unix.AT_EMPTY_PATH)
}

func (r *rig) stir(c command, random *rand.Rand, steps int) {
	for range steps {
		chaos{c, random}.step()
	}
}

// populate makes a random tree, outside any run.
func (r *rig) populate(random *rand.Rand) {
	r.put("a/a=1\n", "a/b/c=2\n", "a/b/a=3\n", "b=4\n", "c/c/c=5\n")
	r.stir(command{rig: r}, random, 25)
}

func eachSeed(t *testing.T, count int, body func(r *rig, random *rand.Rand)) {
	for seed := range uint64(count) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			// Memory is quicker than a disk. Every other store lies on another file system.
			state := []string{"/dev/shm", ""}[seed%2]
			r, random := newRigIn(t, tempDir(t, "/dev/shm"), tempDir(t, state)), rand.New(rand.NewPCG(seed, 0))
			r.populate(random)
			body(r, random)
		})
	}
}

func TestRandomRunsAreUndone(t *testing.T) {
	eachSeed(t, *seeds, func(r *rig, random *rand.Rand) {
		states, ids := []snapshot{r.snapshot()}, []string(nil)
		for range 1 + random.IntN(4) {
			r.Log("a new run")
			id, summary := r.run(func(c command) { r.stir(c, random, 1+random.IntN(25)) })
			now := r.snapshot()
			r.checkSummary(summary, states[len(states)-1], now)
			if summary.Counts != (journal.Counts{}) {
				states, ids = append(states, now), append(ids, id)
			}
		}
		if len(ids) == 0 {
			return
		}
		last, first := states[len(ids)], random.IntN(len(ids))
		undone := r.undo(since(ids[first]))
		r.isAt(states[first], "after undoing a span")
		r.undo(only(undone))
		r.isAt(last, "after undoing the undo")
		for i := len(ids) - 1; i >= 0; i-- {
			r.undo(Request{})
			r.isAt(states[i], fmt.Sprint("after walking back to state ", i))
		}
		if _, _, err := r.try(Request{}); err != ErrNoRun {
			r.Errorf("one more undo gave %v", err)
		}
	})
}

// checkSummary expects each path that differs to be listed, itself or by a directory above it.
func (r *rig) checkSummary(s journal.Summary, before, after snapshot) {
	r.Helper()
	if s.Err != nil || s.Lost > 0 {
		r.Fatalf("the run lost %q: %v", s.NotKept, s.Err)
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	for path := range all {
		covers := func(listed string) bool { return listed == path || strings.HasPrefix(path, listed+"/") }
		isListed := slices.ContainsFunc(s.Changes, func(c journal.Change) bool { return covers(c.Path) || covers(c.From) })
		if before[path] != after[path] && !isListed {
			r.Fatalf("%q went from %q to %q, and is not in %q", path, before[path], after[path], s.Changes)
		}
	}
}

// Undoing some paths and then the rest comes to the same, and a forced undo
// loses nothing, whatever has happened since.
func TestRandomPartsAndForce(t *testing.T) {
	eachSeed(t, *seeds, func(r *rig, random *rand.Rand) {
		start := r.snapshot()
		id, summary := r.run(func(c command) { r.stir(c, random, 20) })
		if len(summary.Changes) == 0 {
			return
		}
		part := r.path(summary.Changes[random.IntN(len(summary.Changes))].Path)
		_, result, err := r.try(Request{Selection: Selection{Paths: []string{part}}})
		r.Logf("undo %q: applied %v, %v", part, result.Applied, err)
		if result.Applied && err != nil {
			r.Fatal(err)
		}
		whole := r.undo(Request{})
		r.isAt(start, "after undoing a part and then the rest")

		r.undo(only(whole))
		r.Log("from outside")
		r.stir(command{rig: r}, random, 8)
		edited, forced := r.snapshot(), only(id)
		forced.Force = true
		undone, _, err := r.try(forced)
		r.must(err)
		r.undo(only(undone))
		r.isAt(edited, "after undoing a forced undo")
	})
}

// Root is not held back by modes, which the random runs change.
func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 || os.Getenv("SBX_SANDBOX") != "" {
		t.Skip("the other tests have run as this user")
	}
	cmd := again("Test(Random|Closed).*")
	cmd.Args = append(cmd.Args, "-seeds", fmt.Sprint(*seeds/2))
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
