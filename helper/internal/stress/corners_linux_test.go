package stress

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"sync"
	"testing"
	"unsafe"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/wire"
	"github.com/sbx/sbx/seccomp"
)

// These reach the checks of the broker that ordinary programs never meet.

func init() {
	maps.Copy(scenarios, map[string]func(int){
		"powerless": powerless, "forerunner": forerunner, "attach": attach, "confine-twice": confineTwice, "widen": widen,
		"terminals": terminals, "nodes": nodes, "file-size": fileSize, "proc-links": procLinks, "no-terminal": noTerminal, "guest": guest,
	})
}

func rootRig(t *testing.T) rig {
	if os.Getuid() != 0 {
		t.Skip("it needs root")
	}
	return newRig(t, sbxtest.Users()[0])
}

func TestRootThatDropsItsCapabilitiesDoesNotGetTheBrokers(t *testing.T) {
	r := rootRig(t)
	r.play("powerless", 0)
}

func powerless(int) {
	runtime.LockOSThread()
	must(touch("theirs", create))
	must(unix.Chown("theirs", 1234, 1234))
	acts := func() []error {
		return []error{touch("theirs", unix.O_WRONLY), unix.Chmod("theirs", 0o644), unix.Chown("theirs", 1234, 1235)}
	}
	dropped := make(chan []error)
	go func() {
		runtime.LockOSThread()
		must(unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
		dropped <- acts()
	}()
	for i, err := range <-dropped {
		want(err, []error{unix.EACCES, unix.EPERM, unix.EPERM}[i])
	}
	for _, err := range acts() {
		must(err)
	}
}

// The kernel names the maker of a memory segment by its process id.
func TestMemoryOfAnEarlierProgramWithSbxsIDIsClosed(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("the outer sbx's broker would make both segments")
	}
	eachRig(t, func(r rig) {
		argv := r.self("forerunner", 0)
		cmd := r.Command(argv[0], argv[1:]...)
		cmd.Env = append(cmd.Env, "SBX="+sbxtest.Binary(r.t))
		j := r.start(cmd)
		var id int
		value(fmt.Fscanln(j.out, &id))
		j.done()
		value(unix.SysvShmCtl(id, unix.IPC_RMID, nil))
	})
}

func forerunner(int) {
	id := fmt.Sprint(value(unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600)))
	fmt.Println(id)
	must(unix.Exec(os.Getenv("SBX"), []string{"sbx", "run", "--", os.Args[0], "play", "attach", id}, os.Environ()))
}

func attach(foreign int) {
	want(errOf(unix.SysvShmAttach(foreign, 0, 0)), unix.EACCES)
	own := value(unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600))
	value(unix.SysvShmAttach(own, 0, 0))
	value(unix.SysvShmCtl(own, unix.IPC_RMID, nil))
	value(unix.SysvShmAttach(own, 0, 0))
}

func ruleset(handled uint64) int {
	return value(ll.LandlockCreateRuleset(&ll.RulesetAttr{HandledAccessFS: handled}, 0))
}

func TestThreadsThatConfineThemselvesAtOnceWinNothingBack(t *testing.T) {
	eachRig(t, func(r rig) {
		again := fmt.Sprintf(`for i in $(seq %d); do "$@" >/dev/null || exit; done; echo done`, size(5, 300))
		r.start(r.Sbx(append([]string{"run", "--", "sh", "-c", again, "sh"}, r.self("confine-twice", 0)...)...)).done()
	})
}

func confineTwice(int) {
	var ready, confined, all sync.WaitGroup
	acts := map[uint64]func() error{
		ll.AccessFSMakeDir:  func() error { return unix.Mkdir("no", 0o755) },
		ll.AccessFSMakeSym:  func() error { return unix.Symlink("x", "no") },
		ll.AccessFSMakeFifo: func() error { return unix.Mkfifo("no", 0o644) },
		ll.AccessFSMakeReg:  func() error { return touch("no", create) },
	}
	ready.Add(len(acts))
	confined.Add(len(acts))
	for right, act := range acts {
		all.Go(func() {
			runtime.LockOSThread()
			set := ruleset(right)
			ready.Done()
			ready.Wait()
			must(ll.LandlockRestrictSelf(set, 0))
			confined.Done()
			confined.Wait()
			want(act(), unix.EACCES)
		})
	}
	all.Wait()
}

func TestRulesetInForceCannotBeWidened(t *testing.T) {
	eachRig(t, func(r rig) { r.play("widen", 0) })
}

func widen(int) {
	runtime.LockOSThread()
	want(ll.LandlockRestrictSelf(0, 0), unix.EBADFD)
	must(unix.Mkdir("before", 0o755))
	set := ruleset(ll.AccessFSMakeDir)
	must(ll.LandlockRestrictSelf(set, 0))
	rule := &ll.PathBeneathAttr{AllowedAccess: ll.AccessFSMakeDir, ParentFd: value(unix.Open(".", unix.O_PATH, 0))}
	want(ll.LandlockAddPathBeneathRule(set, rule, 0), unix.EPERM)
	want(unix.Mkdir("after", 0o755), unix.EACCES)
}

// openTerminal returns a new terminal's master and the number of its other end.
func openTerminal() (master, number int) {
	master = value(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0))
	must(unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	return master, int(value(unix.IoctlGetUint32(master, unix.TIOCGPTN)))
}

func TestOnlyTheCommandsOwnTerminalsOpen(t *testing.T) {
	master, number := openTerminal()
	defer unix.Close(master)
	eachRig(t, func(r rig) {
		must(os.Chown(fmt.Sprint("/dev/pts/", number), r.User.UID, -1))
		r.play("terminals", number)
		r.play("terminals", number, "--deny-read", "**/.env")
	})
}

func terminals(foreign int) {
	_, own := openTerminal()
	for number, err := range map[int]error{own: nil, foreign: unix.EACCES} {
		want(touch(fmt.Sprint("/dev/pts/", number), unix.O_RDWR|unix.O_NOCTTY), err)
		want(unix.Chmod(fmt.Sprint("/dev/pts/", number), 0o600), err)
	}
}

func TestCommandWithNoTerminalGetsNone(t *testing.T) {
	r := newRig(t, sbxtest.Users()[0])
	r.ownMounts()
	// The first terminal has the number that stands for none.
	must(unix.Mount("devpts", "/dev/pts", "devpts", 0, "ptmxmode=666"))
	master, _ := openTerminal()
	defer unix.Close(master)
	r.play("no-terminal", 0, "--deny-read", "**/.env", "--deny-write", "/dev/ptmx")
}

func noTerminal(int) {
	value(unix.Setsid())
	want(touch("/dev/tty", unix.O_RDWR), unix.ENXIO)
	want(touch("/dev/ptmx", unix.O_RDWR), unix.EACCES)
}

func TestGuestIsNotTakenAtItsWord(t *testing.T) { newRig(t, sbxtest.Users()[0]).play("guest", 0) }

func guest(int) {
	const askJoin = 2
	// The broker would remove entries from this directory.
	for folder, err := range map[string]error{"/dev/shm": nil, value(os.Getwd()): unix.EINVAL} {
		text := fmt.Appendf(nil, `{"Token":%d,"Policy":%s}`, len(folder), value(wire.Export(&policy.Resolved{SharedMemory: folder})))
		_, _, errno := unix.Syscall6(unix.SYS_PRCTL, seccomp.NestPrctl, askJoin, uintptr(unsafe.Pointer(&text[0])), uintptr(len(text)), 0, 0)
		if err != nil || errno != 0 {
			want(errno, err)
		}
	}
	want(raw(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset(ll.AccessFSMakeDir)), 0, seccomp.NestPrctl, 1, 0, 1), unix.EINVAL)
}

func TestDeviceNodesInTheWorkspaceAreClosed(t *testing.T) {
	r := rootRig(t)
	if err := unix.Mknod(r.Workspace+"/zero", unix.S_IFCHR|0o666, int(unix.Mkdev(1, 5))); err != nil || touch(r.Workspace+"/zero", unix.O_RDWR) != nil {
		t.Skipf("no device can be used here: %v", err)
	}
	r.play("nodes", 0)
}

func nodes(int) {
	must(touch("/dev/zero", unix.O_RDWR))
	want(touch("zero", unix.O_RDWR), unix.EACCES)
	// A whiteout is the one device that takes no capability to make.
	want(unix.Mknod("whiteout", unix.S_IFCHR, 0), unix.EPERM)
	want(unix.Renameat2(unix.AT_FDCWD, "zero", unix.AT_FDCWD, "moved", unix.RENAME_WHITEOUT), unix.EPERM)
}

func TestTruncateKeepsTheCallersFileSizeLimit(t *testing.T) { likeBare(t, "file-size", 0) }

func fileSize(int) {
	must(touch("f", create))
	must(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100, Max: 100}))
	must(unix.Truncate("f", 100))
	want(unix.Truncate("f", 101), unix.EFBIG)
}

// The broker could follow the links of every process, its own included.
func TestLinksOfOtherProcessesAreNotFollowed(t *testing.T) {
	eachRig(t, func(r rig) {
		other := r.start(r.Command("cat"))
		r.play("proc-links", other.Process.Pid)
	})
}

func procLinks(other int) {
	for pid, err := range map[int]error{os.Getpid(): nil, other: unix.EACCES} {
		want(unix.Symlink("x", fmt.Sprintf("/proc/%d/cwd/link%[1]d", pid)), err)
	}
	want(unix.Chmod(fmt.Sprintf("/proc/%d/fd/1", os.Getppid()), 0o600), unix.EACCES)
}
