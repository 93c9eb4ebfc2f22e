package stress

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

func init() {
	maps.Copy(scenarios, map[string]func(int){
		"globs": globs, "ends": ends, "spare": spare, "second-proc": secondProc, "key": foreignKey, "routes": routes, "sticky": sticky,
	})
}

func TestGlobsHoldThroughMovesAndExec(t *testing.T) {
	eachRig(t, func(r rig) {
		r.WriteFile(r.Workspace+"/a/b/c.lock", "")
		r.WriteFile(r.Workspace+"/plain/b/c", "")
		r.WriteFile(r.Workspace+"/run.key", string(value(os.ReadFile(value(exec.LookPath("true"))))))
		must(os.Chmod(r.Workspace+"/run.key", 0o755))
		r.guard(r.Workspace + "/a")
		r.play("globs", 0, "--deny-write", "**/*.lock")
		r.play("globs", 1, "--deny-write", "**/*.lock", "--deny-read", "*.key")
	})
}

func globs(hidesKeys int) {
	want(touch("a/b/c.lock", unix.O_WRONLY|unix.O_TRUNC), unix.EACCES)
	want(unix.Rename("a", "moved"), unix.EACCES)
	want(unix.Link("a/b/c.lock", "link"), unix.EXDEV)
	want(unix.Renameat2(unix.AT_FDCWD, "plain", unix.AT_FDCWD, "a", unix.RENAME_EXCHANGE), unix.EACCES)
	must(unix.Rename("plain", "moved"))
	must(unix.Rename("moved", "plain"))
	want(exec.Command("./run.key").Run(), []error{nil, unix.EACCES}[hidesKeys])
	temp := value(os.MkdirTemp("", "sbxtest-"))
	defer func() { must(os.Remove(temp)) }()
	if hidesKeys == 0 {
		want(unix.Rename(temp, "arrived"), unix.EXDEV)
	}
}

func TestEveryEndOfAnActIsJudged(t *testing.T) {
	eachRig(t, func(r rig) {
		r.WriteFile(r.Workspace+"/sub/.git/HEAD", "ref: refs/heads/main\n")
		r.guard(r.Workspace + "/sub/.git")
		r.play("ends", 0, "--deny-write", "absent/f")
	})
}

func ends(int) {
	must(touch(".", unix.O_TMPFILE|unix.O_WRONLY))
	want(touch("../out", unix.O_TMPFILE|unix.O_WRONLY), unix.EACCES)
	want(unix.Truncate(outside, 0), unix.EACCES)
	// Neither a directory that is there nor a spare one may be granted around a protected path.
	want(touch("sub/.git/HEAD", unix.O_WRONLY|unix.O_TRUNC), unix.EACCES)
	must(unix.Mkdir("absent", 0o755))
	want(touch("absent/f", create), unix.EACCES)
	must(touch("absent/g", create))
	want(unix.Rename("/proc/missing", "taken"), unix.EXDEV)
	must(bindUnix(fmt.Sprintf("/proc/self/fd/%d/socket", value(unix.Open("src", unix.O_PATH, 0)))))
	must(unix.Unlink("src/socket"))
	want(unix.Rename("sub/.git/HEAD", "taken"), unix.EACCES)
	want(unix.Rename("absent/g", "sub/.git/put"), unix.EACCES)
}

func TestWhatARunLeftInASpareFolderStaysOutOfTheWorkspace(t *testing.T) {
	eachRig(t, func(r rig) {
		r.start(r.Sbx("run", "-c", "echo done")).done()
		spares := value(filepath.Glob(r.Home + "/.cache/sbx/*/.spare*"))
		if len(spares) == 0 {
			r.t.Skip("this run keeps no spare folders")
		}
		for _, dir := range spares {
			r.WriteFile(dir+"/planted", "")
		}
		r.play("spare", 0)
	})
}

func spare(int) {
	must(unix.Mkdir("new", 0o755))
	must(unix.Rmdir("new"))
}

func TestSecondMountOfProcIsClosed(t *testing.T) {
	r := newRig(t, sbxtest.Users()[0])
	r.ownMounts()
	dir := filepath.Dir(r.Workspace) + "/proc"
	r.Mkdir(dir)
	must(unix.Mount("/proc", dir, "", unix.MS_BIND|unix.MS_REC, ""))
	defer func() { must(unix.Unmount(dir, unix.MNT_DETACH)) }()
	r.play("second-proc", 0, "--deny-read", "**/.env")
}

// ownMounts gives the test a mount namespace, which ends with its thread.
func (r rig) ownMounts() {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		r.t.Skipf("no mount namespace: %v", err)
	}
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
}

func secondProc(int) {
	must(touch("/proc/self/environ", unix.O_RDONLY))
	for _, proc := range []string{"/proc", "../proc"} {
		want(touch(fmt.Sprint(proc, "/", os.Getppid(), "/environ"), unix.O_RDONLY), unix.EACCES)
		want(unix.Chmod(fmt.Sprint(proc, "/", os.Getppid(), "/fd/1"), 0o600), unix.EACCES)
	}
}

func TestOthersFileInAStickyFolderIsNotTakenOver(t *testing.T) {
	r := rootRig(t)
	r.ownMounts()
	// Only this test's broker sees the setting.
	r.WriteFile(r.Temp+"/setting", "1\n")
	must(unix.Mount(r.Temp+"/setting", "/proc/sys/fs/protected_regular", "", unix.MS_BIND, ""))
	r.WriteFile(r.Workspace+"/theirs", "")
	must(os.Chown(r.Workspace+"/theirs", 1234, 1234))
	must(unix.Chmod(r.Workspace, 0o1777))
	r.play("sticky", 0, "--workspace", r.Workspace)
}

func sticky(int) {
	must(touch("theirs", unix.O_WRONLY))
	want(touch("theirs", unix.O_WRONLY|unix.O_CREAT), unix.EACCES)
}

func TestHostsMemoryIsNotFoundByItsKey(t *testing.T) {
	key := 0x5b000000 | os.Getpid()
	id := value(unix.SysvShmGet(key, 4096, unix.IPC_CREAT|unix.IPC_EXCL|0o600))
	defer func() { value(unix.SysvShmCtl(id, unix.IPC_RMID, nil)) }()
	newRig(t, sbxtest.Users()[0]).play("key", key)
}

func foreignKey(key int) {
	want(errOf(unix.SysvShmGet(key, 4096, unix.IPC_CREAT|0o600)), unix.EACCES)
}

func TestDatagramCannotCarryARoute(t *testing.T) {
	newRig(t, sbxtest.Users()[0]).play("routes", 0, "--allow-localhost")
}

func routes(int) {
	fd := value(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	must(unix.Bind(fd, loopback(0)))
	must(unix.Sendmsg(fd, []byte("x"), nil, loopback(portOf(fd)), 0))
	for level, kind := range map[byte]byte{unix.SOL_IP: unix.IP_RETOPTS, unix.SOL_IPV6: unix.IPV6_RTHDR} {
		empty := []byte{0: unix.SizeofCmsghdr, 8: level, 12: kind, 15: 0}
		want(unix.Sendmsg(fd, []byte("x"), empty, loopback(portOf(fd)), 0), unix.EPERM)
	}
}
