//go:build linux && (amd64 || arm64)

package undo

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func forced(req Request) Request {
	req.Force = true
	return req
}

func (r *rig) some(names ...string) (req Request) {
	for _, name := range names {
		req.Paths = append(req.Paths, r.path(name))
	}
	return req
}

// kept returns the files of the journal whose names match.
func (r *rig) kept(glob string) []string {
	files, err := filepath.Glob(r.config.Store.Root + "/*/*-*/" + glob)
	r.must(err)
	return files
}

func TestSummary(t *testing.T) {
	for name, test := range map[string]struct {
		body func(c command) error
		want string
	}{
		"a new directory is one entry": {func(c command) error {
			return errors.Join(c.mkdir("new"), c.mkdir("new/sub"), c.write("new/sub/f", "x"))
		}, "[{new created }] {3 0 0 0}"},
		"so is a deleted one": {func(c command) error { return c.removeAll("src") }, "[{src deleted }] {0 0 3 0}"},
		"a renamed directory": {func(c command) error {
			return errors.Join(c.rename("src", "lib", 0), c.write("lib/a", "x"))
		}, "[{lib renamed src} {lib/a modified }] {0 1 0 1}"},
		"saved by renaming into place": {func(c command) error {
			return errors.Join(c.write("f.tmp", "x"), c.rename("f.tmp", "f", 0))
		}, "[{f modified }] {0 1 0 0}"},
		"saved by renaming aside": {func(c command) error {
			return errors.Join(c.rename("f", "f~", 0), c.write("f", "x"), c.unlink("f~", 0))
		}, "[{f modified }] {0 1 0 0}"},
		"moved to where nothing is recorded": {func(c command) error { return c.rename("src", c.temp+"/src", 0) }, "[{src deleted }] {0 0 3 0}"},
		"renamed and back": {func(c command) error {
			return errors.Join(c.rename("src", "lib", 0), c.rename("lib", "src", 0))
		}, "[] {0 0 0 0}"},
		"only opened": {func(c command) error { return c.open("f", unix.O_RDWR, func(int) error { return nil }) }, "[] {0 0 0 0}"},
		"a lock file": {func(c command) error { return errors.Join(c.write("lock", ""), c.unlink("lock", 0)) }, "[] {0 0 0 0}"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put("f=f", "src/a=a", "src/b=b")
			_, s := r.run(func(c command) { r.must(test.body(c)) })
			if got := fmt.Sprint(s.Changes, s.Counts); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
			if logs := r.kept("log"); len(logs) != min(len(s.Changes), 1) {
				t.Errorf("the journal has %q", logs)
			}
		})
	}
}

func TestSummaryIsBounded(t *testing.T) {
	r := newRigIn(t, tempDir(t, "/dev/shm"), tempDir(t, "/dev/shm"))
	start := r.snapshot()
	_, s := r.run(func(c command) {
		for i := range 5000 {
			r.must(c.write(fmt.Sprint(i), ""))
		}
	})
	if len(s.Changes) != 100 || s.Unlisted != 4900 || s.Counts.Created != 5000 {
		t.Errorf("%d listed, %d unlisted, %v", len(s.Changes), s.Unlisted, s.Counts)
	}
	r.undo(Request{})
	r.isAt(start, "after the undo")
}

func TestEditsFromOutside(t *testing.T) {
	for path, edit := range map[string]func(r *rig){
		"modified":  func(r *rig) { r.put("modified=mine") },
		"deleted":   func(r *rig) { r.put("deleted=mine") },
		"new/f":     func(r *rig) { r.put("new/f=mine") },
		"new/stray": func(r *rig) { r.put("new/stray=mine") },
		"to":        func(r *rig) { r.must(os.Remove(r.path("to"))) },
		"from":      func(r *rig) { r.put("from/f=mine") },
		"dir/f":     func(r *rig) { r.must(os.Remove(r.path("dir"))) },
	} {
		t.Run(path, func(t *testing.T) {
			r := newRig(t)
			r.put("modified=old", "deleted=old", "from=old", "dir/f=old")
			r.run(func(c command) {
				r.must(errors.Join(c.write("modified", "new"), c.unlink("deleted", 0), c.mkdir("new"), c.write("new/f", "new"),
					c.rename("from", "to", 0), c.unlink("dir/f", 0)))
			})
			edit(r)
			edited := r.snapshot()
			r.stops(Request{}, path)
			id, result, err := r.try(Request{Force: true})
			r.must(err)
			r.has("modified=old", "deleted=old", "dir/f=old", "!new", "!to")
			if path != "to" {
				r.has("from=old")
			} else if got := pathsOf(result.NotRestored); !slices.Equal(got, []string{"from"}) {
				t.Errorf("not restored: %q", got)
			}
			r.undo(only(id))
			r.isAt(edited, "after undoing the forced undo")
		})
	}
}

func TestEditBetweenRuns(t *testing.T) {
	r := newRig(t)
	r.put("f=old")
	id, _ := r.run(func(c command) { r.must(errors.Join(c.write("f", "first"), c.mkdir("new"))) })
	r.put("f=mine", "new/g=mine")
	r.run(func(c command) { r.must(errors.Join(c.write("f", "second"), c.write("new/g", "second"))) })
	r.stops(since(id), "f", "new/g")
	r.undo(Request{})
	r.has("f=mine", "new/g=mine")
}

func TestOverlappingRuns(t *testing.T) {
	r := newRig(t)
	r.put("both=old", "own=old")
	outer := r.start()
	r.must(errors.Join(outer.write("both", "outer"), outer.mkdir("new")))
	inner, _ := r.run(func(c command) { r.must(errors.Join(c.write("own", "inner"), c.write("new/f", "inner"))) })
	if _, _, err := r.try(only(outer.id)); err == nil || !strings.Contains(err.Error(), "has not ended") {
		t.Errorf("undoing a run that goes on gave %v", err)
	}
	r.run(func(c command) { r.must(c.write("both", "another")) })
	outer.Close()
	r.stops(only(outer.id), "both", "new/f")
	unshared := r.some("own")
	unshared.Run = inner
	r.undo(unshared)
	r.has("own=old")
}

func TestPlantedLinks(t *testing.T) {
	r := newRig(t)
	r.put("dir/deleted=old", "dir/mode=old", "file=old", r.temp+"/created=outside", r.temp+"/mode=outside", r.temp+"/file=outside")
	id, _ := r.run(func(c command) {
		r.must(errors.Join(c.unlink("dir/deleted", 0), c.write("dir/created", "new"), c.chmod("dir/mode", 0o600), c.write("file", "new")))
	})
	r.run(func(c command) {
		r.must(errors.Join(c.removeAll("dir"), c.symlink(r.temp, "dir"), c.unlink("file", 0), c.symlink(r.temp+"/file", "file")))
	})
	outside := &rig{T: t, dir: r.temp}
	r.must(os.Chmod(r.temp+"/mode", 0o600))
	before := outside.snapshot()
	r.stops(only(id), "dir/deleted", "dir/mode", "file")
	_, _, err := r.try(forced(only(id)))
	r.must(err)
	r.has("dir/deleted=old", "file=old")
	outside.isAt(before, "outside")
}

func TestNothingIsSmuggledToAProtectedPath(t *testing.T) {
	r := newRig(t)
	r.config.Policy.DenyWrite = []string{"hooks/**/*.sh"}
	r.put("hooks/edited.sh=old", "hooks/intact.sh=old", "hooks/plain=old", "other/brought.sh=new")
	time.Sleep(2 * clockTick)
	id, _ := r.run(func(c command) { r.must(c.rename("hooks", "free", 0)) })
	r.run(func(c command) {
		r.must(errors.Join(c.write("free/edited.sh", "new"), c.write("free/added.sh", "new"), c.write("free/plain", "new"), c.rename("other", "free/other", 0)))
	})
	r.stops(only(id), "free/added.sh", "free/edited.sh", "free/other/brought.sh")
}

func TestChosenPaths(t *testing.T) {
	r := newRig(t)
	r.put("src/sub/a=a", "src/sub/b=b", "doc/c=c", "f=f")
	start := r.snapshot()
	r.run(func(c command) {
		r.must(errors.Join(c.removeAll("src"), c.write("f", "new"), c.rename("doc", "docs", 0), c.write("docs/c", "new")))
	})
	r.undo(r.some("src/sub/a"))
	r.has("src/sub/a=a", "!src/sub/b", "f=new")
	for name, want := range map[string]string{"docs/c": "was renamed", "other": "nothing was changed"} {
		if _, _, err := r.try(r.some(name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("undoing %s gave %v", name, err)
		}
	}
	r.undo(r.some("doc"))
	r.has("doc/c=c", "!docs")
	r.undo(Request{})
	r.isAt(start, "after the rest")
}

func TestClosedFiles(t *testing.T) {
	r := newRig(t)
	r.put("dir/f=old", "dir/g=old", "dir/mode=old", "moved=old", "secret=old", "written=old")
	start := r.snapshot()
	r.must(os.Chmod(r.path("secret"), 0))
	r.must(os.Chmod(r.path("written"), 0o200))
	r.run(func(c command) {
		r.must(errors.Join(c.unlink("secret", 0), c.write("written", "new"), c.write("dir/f", "new"), c.write("dir/new", "new"), c.chmod("dir/mode", 0o600),
			c.rename("moved", "dir/moved", 0), c.chmod("dir", 0)))
	})
	_, _, err := r.try(Request{Force: true})
	r.must(err)
	if info, err := os.Stat(r.path("secret")); err != nil || info.Mode() != 0 {
		t.Fatal(info, err)
	}
	r.must(os.Chmod(r.path("secret"), 0o644))
	r.must(os.Chmod(r.path("written"), 0o644))
	r.isAt(start, "after the undo")
}

func TestHardLinks(t *testing.T) {
	r := newRig(t)
	r.put("a=old")
	r.must(os.Link(r.path("a"), r.path("b")))
	start := r.snapshot()
	for _, body := range []func(c command) error{
		func(c command) error { return c.write("a", "new") },
		func(c command) error { return errors.Join(c.link("a", "c"), c.write("c", "new")) },
		func(c command) error { return errors.Join(c.unlink("a", 0), c.write("b", "new")) },
	} {
		r.run(func(c command) { r.must(body(c)) })
		r.undo(Request{})
		r.isAt(start, "after the undo")
	}
	r.must(os.Link(r.path("a"), r.path("c")))
	r.run(func(c command) { r.must(errors.Join(c.write("a", "new"), c.unlink("a", 0))) })
	if _, result, err := r.try(Request{}); err != nil || !strings.Contains(fmt.Sprint(result.NotRestored), "other hard links") {
		t.Errorf("the change to c goes unmentioned: %v, %q", err, result.NotRestored)
	}
}

func TestRemovedFileStaysAsItWas(t *testing.T) {
	r := newRig(t)
	r.put("f=old")
	file, err := os.OpenFile(r.path("f"), os.O_RDWR, 0)
	r.must(err)
	defer file.Close()
	r.run(func(c command) {
		r.must(c.unlink("f", 0))
		c.Release(int(file.Fd()))
		_, err := file.WriteString("new")
		r.must(err)
	})
	r.undo(Request{})
	r.has("f=old")
}

func TestHolesStay(t *testing.T) {
	r := newRig(t)
	r.put("f=data")
	r.must(os.Truncate(r.path("f"), 1<<40))
	r.run(func(c command) { r.must(c.write("f", "")) })
	r.undo(Request{})
	var st unix.Stat_t
	if err := unix.Stat(r.path("f"), &st); err != nil || st.Size != 1<<40 || st.Blocks == 0 || st.Blocks > 1024 {
		t.Errorf("%d bytes in %d blocks: %v", st.Size, st.Blocks, err)
	}
}

func TestLongPaths(t *testing.T) {
	r := newRig(t)
	deep := strings.Repeat("d", 200)
	r.run(func(c command) {
		for r.must(c.mkdir(deep)); len(deep) < 2*unix.PathMax; r.must(c.mkdir(deep)) {
			deep += "/" + deep[:200]
		}
		r.must(c.write(deep+"/f", "old"))
	})
	r.run(func(c command) { r.must(c.unlink(deep+"/f", 0)) })
	r.undo(Request{})
	r.must(command{rig: r}.open(deep+"/f", unix.O_RDONLY, func(int) error { return nil }))
	r.undo(Request{})
	r.has("!" + deep[:200])
}

var large = strings.Repeat("x", 400<<10)

func TestTooLarge(t *testing.T) {
	r := newRig(t)
	r.config.MaxSize = 100 << 10
	r.put("big="+large, "opened="+large, "small=old")
	_, s := r.run(func(c command) {
		r.must(errors.Join(c.write("big", "new"), c.write("small", "new"), c.open("opened", unix.O_RDWR, func(int) error { return nil })))
	})
	_, result, err := r.try(Request{})
	if want := "[{big it does not fit in undo_size}]"; fmt.Sprint(s.NotKept) != want || fmt.Sprint(result.NotRestored) != want || err != nil {
		t.Errorf("the run lists %q, and the undo %q: %v", s.NotKept, result.NotRestored, err)
	}
	r.has("big=new", "small=old")
}

func (r *rig) ids() (ids []string) {
	runs, err := History(r.config.Store)
	r.must(err)
	for _, run := range runs {
		ids = append(ids, run.ID)
	}
	return ids
}

func TestEvictionOrder(t *testing.T) {
	r := newRig(t)
	r.config.MaxSize = 1 << 20
	r.put("a="+large, "b="+large, "c="+large, "target/CACHEDIR.TAG=", "target/debug/x="+large)
	remove := func(name string) string {
		id, _ := r.run(func(c command) { r.must(c.removeAll(name)) })
		return id
	}
	a, target, b := remove("a"), remove("target"), remove("b")
	_, result, err := r.try(Request{Selection: Selection{Since: a}, DryRun: true})
	if got := pathsOf(result.NotRestored); err != nil || !slices.Equal(got, []string{"target/CACHEDIR.TAG", "target/debug/x"}) {
		t.Errorf("%q are gone: %v", got, err)
	}
	if c := remove("c"); !slices.Equal(r.ids(), []string{target, b, c}) {
		t.Errorf("left are %q, want all but %s", r.ids(), a)
	}
}

func TestEvictionWithinARun(t *testing.T) {
	r := newRig(t)
	r.config.MaxSize = 600 << 10
	r.put("node_modules/x="+large, "work="+large)
	_, s := r.run(func(c command) { r.must(errors.Join(c.removeAll("node_modules"), c.unlink("work", 0))) })
	if got := pathsOf(s.NotKept); !slices.Equal(got, []string{"node_modules/x"}) {
		t.Errorf("not kept: %q", s.NotKept)
	}
	_, _, err := r.try(Request{})
	r.must(err)
	r.has("work=" + large)
}

func TestExpiry(t *testing.T) {
	state := tempDir(t, "")
	r, other := newRigIn(t, tempDir(t, ""), state), newRigIn(t, tempDir(t, ""), state)
	write := func(r *rig, age time.Duration) string {
		r.config.MaxAge = age
		id, _ := r.run(func(c command) { r.must(c.write("f", fmt.Sprint(time.Now()))) })
		return id
	}
	write(other, -time.Second)
	young := write(r, time.Hour)
	write(r, -time.Second)
	// As if an hour had passed since anyone looked.
	usage, _ := filepath.Glob(state + "/undo/*/usage")
	for _, file := range append(usage, state+"/undo/swept") {
		r.must(os.Remove(file))
	}
	if last := write(r, time.Hour); !slices.Equal(r.ids(), []string{young, last}) || len(other.ids()) > 0 {
		t.Errorf("left are %q and %q", r.ids(), other.ids())
	}
}

// mountSmall returns a file system of 1 MiB. It runs the test again in a mount namespace, and there returns it.
func mountSmall(t *testing.T) string {
	const inside = "SBX_TEST_MOUNTS"
	if os.Getenv(inside) == "" {
		cmd := again(t.Name(), inside+"=1")
		cmd.SysProcAttr = &unix.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
		out, err := cmd.CombinedOutput()
		if _, failed := errors.AsType[*exec.ExitError](err); failed {
			t.Fatalf("%s", out)
		} else if err != nil {
			t.Skip("no mount namespace: ", err)
		}
		return ""
	}
	dir := tempDir(t, "")
	if err := unix.Mount("none", dir, "tmpfs", 0, "size=1m"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

func fillDisk(dir string) { _ = os.WriteFile(dir+"/filler", make([]byte, 2<<20), 0o600) }

func TestFullJournalDisk(t *testing.T) {
	state := mountSmall(t)
	if state == "" {
		return
	}
	r := newRigIn(t, tempDir(t, ""), state)
	r.put("a="+large, "b="+large, "c="+large, "huge="+large+large+large)
	var ids []string
	for _, name := range []string{"a", "b", "huge", "c"} {
		id, s := r.run(func(c command) { r.must(c.unlink(name, 0)) })
		if ids = append(ids, id); (s.Lost > 0) != (name == "huge") || name == "huge" && len(r.ids()) != 3 {
			t.Errorf("removing %s lost %q, and left the runs %q", name, s.NotKept, r.ids())
		}
	}
	if !slices.Equal(r.ids(), ids[1:]) {
		t.Errorf("left are %q of %q", r.ids(), ids)
	}
	r.must(r.config.Store.Remove())

	// The log itself runs out.
	for i := range 200 {
		r.put(fmt.Sprint("dir/", i, "=old"))
	}
	r.put("first=old")
	_, s := r.run(func(c command) {
		r.must(c.unlink("first", 0))
		fillDisk(state)
		r.must(c.removeAll("dir"))
	})
	if s.Err == nil || s.Lost < 200 {
		t.Errorf("the run lost %d paths: %v", s.Lost, s.Err)
	}
	if _, _, err := r.try(Request{}); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("an undo that cannot be recorded gave %v", err)
	}
	r.has("!first")
	r.must(os.Remove(state + "/filler"))
	if _, result, err := r.try(Request{}); err != nil || len(result.Gaps) != 1 {
		t.Errorf("%v, gaps %q", err, result.Gaps)
	}
	r.has("first=old")
}

func TestFullWorkspaceDisk(t *testing.T) {
	base := mountSmall(t)
	if base == "" {
		return
	}
	r := newRigIn(t, base, tempDir(t, ""))
	r.put("deleted="+large, "modified="+large, "dir/f=old")
	start := r.snapshot()
	r.run(func(c command) {
		r.must(errors.Join(c.unlink("deleted", 0), c.write("modified", "new"), c.rename("dir", "z", 0)))
	})
	fillDisk(base)
	if _, _, err := r.try(Request{}); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("the undo gave %v", err)
	}
	r.has("!deleted", "modified=new")
	r.must(os.Remove(base + "/filler"))
	r.undo(Request{})
	r.isAt(start, "after resuming")
}
