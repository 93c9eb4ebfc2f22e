//go:build linux && (amd64 || arm64)

package undo

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/helper/journal"
)

// rig is a workspace, a directory whose changes are not recorded, and a store.
type rig struct {
	*testing.T
	dir, temp string
	config    journal.Config
}

func newRig(t *testing.T) *rig { return newRigIn(t, tempDir(t, ""), tempDir(t, "")) }

func tempDir(t *testing.T, parent string) string {
	dir, err := os.MkdirTemp(parent, "sbx-undo-test")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = scratch.Remove(dir) })
	return dir
}

func newRigIn(t *testing.T, base, state string) *rig {
	r := &rig{T: t, dir: base + "/work", temp: base + "/temp"}
	r.must(os.MkdirAll(r.dir, 0o755))
	r.must(os.MkdirAll(r.temp, 0o755))
	r.config = journal.Config{
		Store: journal.Store{Root: state + "/undo", Workspace: r.dir}, Command: []string{"test"}, MaxSize: 1 << 30, MaxAge: time.Hour,
		Covers: func(path string) bool { return !strings.HasPrefix(path, r.temp) },
	}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return r.dir + "/" + name
}

// put writes files from outside any run. Each is NAME=CONTENT.
func (r *rig) put(files ...string) {
	r.Helper()
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
		r.must(os.WriteFile(r.path(name), []byte(content), 0o644))
	}
}

// has checks files. Each is NAME=CONTENT, or !NAME for one that is absent.
func (r *rig) has(files ...string) {
	r.Helper()
	for _, file := range files {
		name, want, _ := strings.Cut(file, "=")
		if name, absent := strings.CutPrefix(name, "!"); absent {
			if _, err := os.Lstat(r.path(name)); err == nil {
				r.Errorf("%s exists", name)
			}
		} else if got, err := os.ReadFile(r.path(name)); err != nil || string(got) != want {
			r.Errorf("%s has %.40q (%v), want %.40q", name, got, err, want)
		}
	}
}

func (r *rig) newConfig() journal.Config {
	c := r.config
	c.ID = fmt.Sprintf("%016x", rand.Uint64())
	return c
}

// command changes files as a command does under the broker.
type command struct {
	*rig
	*journal.Recorder
	id string
}

func (r *rig) start() command {
	c := r.newConfig()
	return command{r, journal.NewRecorder(c), c.ID}
}

// run records body as one run.
func (r *rig) run(body func(c command)) (id string, s journal.Summary) {
	c := r.start()
	body(c)
	return c.id, c.Close()
}

func (c command) at(name string, act func(p journal.Place) error) error {
	var cursor nofollow.Cursor
	defer cursor.Reset()
	dir, base, err := cursor.Parent(c.path(name))
	if err != nil {
		return err
	}
	return act(journal.Place{Dir: dir, Name: base, Path: c.path(name)})
}

func (c command) open(name string, flags int, use func(fd int) error) error {
	return c.at(name, func(p journal.Place) error {
		c.must(c.Write(p))
		fd, err := unix.Openat(p.Dir, p.Name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o644)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if s, _ := journal.StatAt(fd, ""); !s.IsRegular() {
			return unix.EINVAL
		}
		return use(fd)
	})
}

func (c command) write(name, content string) error {
	return c.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, func(fd int) error {
		_, err := unix.Write(fd, []byte(content))
		return err
	})
}

func (c command) create(name string, act func(p journal.Place) error) error {
	return c.at(name, func(p journal.Place) error {
		c.must(c.Create(p))
		return act(p)
	})
}

func (c command) mkdir(name string) error {
	return c.create(name, func(p journal.Place) error { return unix.Mkdirat(p.Dir, p.Name, 0o755) })
}

func (c command) symlink(target, name string) error {
	return c.create(name, func(p journal.Place) error { return unix.Symlinkat(target, p.Dir, p.Name) })
}

func (c command) link(from, to string) error {
	return c.at(from, func(source journal.Place) error {
		c.must(c.Write(source))
		return c.create(to, func(p journal.Place) error { return unix.Linkat(source.Dir, source.Name, p.Dir, p.Name, 0) })
	})
}

func (c command) alter(name string, act func(p journal.Place) error) error {
	return c.at(name, func(p journal.Place) error {
		c.must(c.Alter(p))
		return act(p)
	})
}

func (c command) chmod(name string, mode uint32) error {
	return c.alter(name, func(p journal.Place) error {
		if s, _ := journal.StatAt(p.Dir, p.Name); s.Type() == unix.S_IFLNK {
			return unix.EOPNOTSUPP
		}
		return unix.Fchmodat(p.Dir, p.Name, mode, 0)
	})
}

func (c command) unlink(name string, flags int) error {
	return c.at(name, func(p journal.Place) error {
		return c.Remove(p, func() error { return unix.Unlinkat(p.Dir, p.Name, flags) })
	})
}

func (c command) removeAll(name string) error {
	if info, err := os.Lstat(c.path(name)); err != nil || !info.IsDir() {
		return c.unlink(name, 0)
	}
	entries, _ := os.ReadDir(c.path(name))
	for _, entry := range entries {
		_ = c.removeAll(name + "/" + entry.Name())
	}
	return c.unlink(name, unix.AT_REMOVEDIR)
}

func (c command) rename(from, to string, flags uint) error {
	return c.at(from, func(a journal.Place) error {
		return c.at(to, func(b journal.Place) error {
			return c.Rename(a, b, flags&unix.RENAME_EXCHANGE != 0, func() error { return unix.Renameat2(a.Dir, a.Name, b.Dir, b.Name, flags) })
		})
	})
}

func (r *rig) try(req Request) (id string, result Result, err error) {
	c := r.newConfig()
	result, err = Undo(c, req)
	return c.ID, result, err
}

// undo expects an undo to go through in full.
func (r *rig) undo(req Request) (id string) {
	r.Helper()
	id, result, err := r.try(req)
	if err != nil || !result.Applied || len(result.NotRestored) > 0 {
		r.Fatalf("undo: %v; conflicts %q, not restored %q", err, result.Conflicts, result.NotRestored)
	}
	return id
}

// stops expects an undo to name the paths and change nothing.
func (r *rig) stops(req Request, paths ...string) {
	r.Helper()
	before := r.snapshot()
	_, result, err := r.try(req)
	if got := pathsOf(result.Conflicts); err != nil || result.Applied || !slices.Equal(got, paths) {
		r.Fatalf("undo: %v; applied %v, conflicts %q, want %q", err, result.Applied, result.Conflicts, paths)
	}
	r.isAt(before, "after an undo that stopped")
}

func pathsOf(losses []journal.Loss) (paths []string) {
	for _, loss := range losses {
		paths = append(paths, loss.Path)
	}
	return paths
}

func only(id string) Request  { return Request{Selection: Selection{Run: id}} }
func since(id string) Request { return Request{Selection: Selection{Since: id}} }

// snapshot describes each path by type, mode, owner, content, link target, attribute and, unless it is a directory, time.
type snapshot map[string]string

func (r *rig) snapshot() snapshot {
	r.Helper()
	s := snapshot{}
	r.must(filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		text := fmt.Sprint(info.Mode(), info.Sys().(*syscall.Stat_t).Uid)
		if !info.IsDir() {
			target, _ := os.Readlink(path)
			text += fmt.Sprint(" ", info.ModTime().UnixNano(), " ", target)
		}
		if info.Mode().IsRegular() {
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			attribute := make([]byte, 64)
			n, _ := unix.Getxattr(path, "user.test", attribute)
			text += fmt.Sprintf(" %d %.4x %s", len(content), sha256.Sum256(content), attribute[:max(n, 0)])
		}
		s[journal.Relative(path, r.dir)] = text
		return nil
	}))
	return s
}

func (r *rig) isAt(want snapshot, when string) {
	r.Helper()
	got := r.snapshot()
	if maps.Equal(got, want) {
		return
	}
	all := maps.Clone(got)
	maps.Copy(all, want)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if got[path] != want[path] {
			r.Errorf("%s, %q is %q, want %q", when, path, got[path], want[path])
		}
	}
	r.FailNow()
}

// again starts this test binary for one test, with a variable that tells it so.
func again(test string, env ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", "-test.run", "^"+test+"$")
	cmd.Env = append(os.Environ(), env...)
	return cmd
}
