//go:build linux && (amd64 || arm64)

package broker

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

func TestSharedMemoryThatAppearsDuringARenameIsNotReplaced(t *testing.T) {
	r, dir := anyCall(t), realDir(t)
	r.broker.config.Policy.SharedDirs = []string{dir}
	r.broker.config.Policy.Rules.Add(policy.Rule{Effect: policy.Writable, Source: policy.FromTemp, Shared: true, Path: dir})
	check(t, os.WriteFile(dir+"/own", []byte("own"), 0o644))
	r.files.noteEntry(dir+"/own", true)
	result := make(chan error)
	broker := trapped(t, unix.SYS_RENAMEAT2, func() { result <- r.move(dir+"/own", dir+"/new", 0) })
	act := r.caller.Request
	check(t, broker.Receive(&act), os.WriteFile(dir+"/new", []byte("theirs"), 0o644), broker.Continue(act.ID))
	want(t, "rename", <-result, unix.EEXIST)
	want(t, "the other program's entry", content(dir+"/new"), "theirs")
	check(t, os.Remove(dir+"/new"), r.move(dir+"/own", dir+"/new", 0))
}

func TestLinkThatAppearsInPlaceOfTheIndexsCopyIsNotFollowed(t *testing.T) {
	r, lock, index := repository(t, indexOf("a"))
	result := make(chan error)
	broker := trapped(t, unix.SYS_UNLINKAT, func() { result <- r.move(lock, index, 0) })
	clearing := r.caller.Request
	check(t, broker.Receive(&clearing), os.Symlink("index", r.broker.config.Policy.Workspace+"/"+indexCopy), broker.Answer(clearing.ID, 0, unix.ENOENT))
	want(t, "rename", <-result, unix.EEXIST)
	want(t, "the index", content(index), "old")
}

// Another process sees a link as soon as it is there, which is before the call that made it ends.
func TestNothingIsRememberedAcrossAChangeOfNames(t *testing.T) {
	for nr, change := range map[uint32]func(r rig, sub string) error{
		unix.SYS_SYMLINKAT: func(r rig, sub string) error { return r.files.symlink(named(t, "..").addr, named(t, sub+"/up")) },
		unix.SYS_RENAMEAT2: func(r rig, sub string) error { return r.move(sub+"/link", sub+"/up", 0) },
		unix.SYS_UNLINKAT:  func(r rig, sub string) error { return r.files.unlink(named(t, sub+"/../sub/link"), 0) },
	} {
		r, result := anyCall(t), make(chan error)
		sub := r.writable() + "/sub"
		check(t, os.Mkdir(sub, 0o755), os.Symlink("..", sub+"/link"))
		st := value(fstat(value(r.paths.pinPlain(unix.AT_FDCWD, sub, true))))
		r.files.grants.granted = map[inode]bool{identify(&st): true}
		other := r.broker.readyWorker()
		broker, act := trapped(t, nr, func() { result <- change(r, sub) }), r.caller.Request
		check(t, broker.Receive(&act))
		want(t, "the floor suffices before", other.files.floorSuffices(unix.AT_FDCWD, sub+"/up/f", true), true)
		check(t, os.Symlink("..", sub+"/up"))
		want(t, "the floor suffices after", other.files.floorSuffices(unix.AT_FDCWD, sub+"/up/f", true), false)
		check(t, broker.Answer(act.ID, 0, 0), <-result)
		other.caller.Release()
	}
}

func TestBindStaysBeneathTheDirectoryThatWasJudged(t *testing.T) {
	r, top := anyCall(t), realDir(t)
	if _, err := landlock.ABI(); err != nil {
		t.Skip(err)
	}
	check(t, os.Mkdir(top+"/judged", 0o755), os.Mkdir(top+"/other", 0o755))
	from, judged := value(r.paths.pinPlain(unix.AT_FDCWD, top, true)), value(r.paths.pinPlain(unix.AT_FDCWD, top+"/judged", true))
	t.Chdir(".") // the broker changes it
	// Another run can change the link between the broker's lookup and the kernel's.
	for target, err := range map[string]error{"judged": nil, "other": unix.EACCES} {
		check(t, os.Symlink(target, top+"/link"))
		want(t, "bind in "+target, r.sockets.bindBeneath(socket{fd: newSocket(t, unix.SOCK_STREAM)}, from, "link/s", judged), err)
		want(t, "a socket in "+target, errOf(os.Lstat(top+"/"+target+"/s")) == nil, err == nil)
		check(t, os.Remove(top+"/link"))
	}
}

// Its thread's id may be another's by now, and its restart would find the directory there.
func TestCancelledCallTakesNoPregrantedDir(t *testing.T) {
	r := anyCall(t)
	top, cached := r.writable(), realDir(t)
	r.files.grants.granted, r.files.grants.pregranted = map[inode]bool{}, []pregrantedDir{{cached, value(openDir(unix.AT_FDCWD, cached, unix.O_RDONLY))}}
	p := value(r.paths.placeAt(unix.AT_FDCWD, top+"/new"))
	r.cancel()
	want(t, "made", r.files.mkdirFromPregranted(p, 0o755), false)
	want(t, "entries", len(value(os.ReadDir(top))), 0)
	r.receive()
	if !r.files.mkdirFromPregranted(p, 0o755) && len(r.files.grants.pregranted) > 0 {
		t.Error("the restart took none either")
	}
}

// With fs.protected_symlinks the kernel gives EACCES for another user's link in a
// sticky directory. It gives the same for a link into a closed directory, on any machine.
func TestKernelIsAskedAboutAnotherUsersLinkInAStickyDirectory(t *testing.T) {
	c, dir := ownCall(t), realDir(t)
	defer c.caller.Release()
	const keeper, other, visitor = 1234, 1235, 1236
	if err := os.Chown(dir, keeper, keeper); err != nil {
		t.Skip(err)
	}
	check(t, os.Mkdir(dir+"/closed", 0o700), os.Symlink("closed/f", dir+"/link"), os.Symlink(".", dir+"/open"), os.Lchown(dir+"/open", other, other))
	pinned := value(c.paths.pinPlain(unix.AT_FDCWD, dir, true))
	follow := func(name string, last bool) (broker, kernel error) {
		done := make(chan bool)
		go func() {
			defer close(done)
			runtime.LockOSThread()
			_ = unix.Setfsuid(visitor) // if it fails, so does the test
			_, _, broker = c.paths.readLink(place{dir: pinned, name: name}, last)
			kernel = unix.Fstatat(pinned, name, new(unix.Stat_t), 0)
		}()
		<-done
		return broker, kernel
	}
	for _, each := range []struct {
		mode        uint32
		owner       int
		last, asked bool
	}{
		{0o1777, other, true, true}, {0o1777, other, false, false}, {0o0777, other, true, false}, {0o1775, other, true, false},
		{0o1777, keeper, true, false}, {0o1777, os.Geteuid(), true, false},
	} {
		check(t, unix.Chmod(dir, each.mode), os.Lchown(dir+"/link", each.owner, -1))
		if err, _ := follow("link", each.last); (err == unix.EACCES) != each.asked {
			t.Errorf("%+v: %v", each, err)
		}
	}
	got, kernel := follow("open", true)
	want(t, "a link that only the setting can close", got, kernel)
}
