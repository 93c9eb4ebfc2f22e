package conformance

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Before Linux 6.9 the broker can copy only the descriptors of a process's first thread.

func TestThreadWithDescriptorsOfItsOwn(t *testing.T) { likeBare(t, "own-table") }

func TestThreadThatOutlivesTheFirst(t *testing.T) { likeBare(t, "no-leader") }

func ownTable(_ folders, seen outcomes) {
	number, sock := value(unix.Open("first", create, 0o644)), value(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0))
	must(unix.Fchmod(number, 0o644))
	time.Sleep(time.Microsecond) // Go opens descriptors for its first timer, and every thread needs them
	go func() {
		runtime.LockOSThread()
		blockPreemption()
		must(unix.Unshare(unix.CLONE_FILES))
		own := value(unix.Open("own", create, 0o644))
		must(unix.Dup3(own, number, 0))
		seen.expect("fchmod of a number that both threads have", chmodTo(number, 0o600), nil)
		seen.expect("fchmod of a number that one has", chmodTo(own, 0o640), nil)
		if stateOf("first").Mode&0o777 != 0o644 {
			seen[fault+"the first thread's file was changed"]++
		}
		seen.expect("bind of a socket that both have", unix.Bind(sock, &unix.SockaddrUnix{Name: "socket"}), nil)
		must(unix.Close(number))
		seen.expect("fchmod of a number that it has closed", unix.Fchmod(number, 0o600), unix.EBADF)
		seen.exit()
	}()
	time.Sleep(patience)
}

func chmodTo(fd int, mode uint32) error {
	var st unix.Stat_t
	if err := errors.Join(unix.Fchmod(fd, mode), unix.Fstat(fd, &st)); err != nil || st.Mode&0o777 == mode {
		return err
	}
	return errors.New("no effect")
}

// noLeader does as a C program whose main calls pthread_exit.
func noLeader(_ folders, seen outcomes) {
	go func() {
		runtime.LockOSThread()
		blockPreemption()
		for !strings.Contains(string(value(os.ReadFile("/proc/self/status"))), "\nState:\tZ") {
			time.Sleep(time.Millisecond)
		}
		seen.expect("fchmod", chmodTo(value(unix.Open("file", create, 0o644)), 0o600), nil)
		seen.expect("fchmod of no descriptor", unix.Fchmod(racedFD, 0o600), unix.EBADF)
		seen.exit()
	}()
	_, _, _ = unix.Syscall(unix.SYS_EXIT, 0, 0, 0)
}

func TestSignalForTheProcessInterruptsItsOnlyTaker(t *testing.T) { likeBare(t, "only-taker") }

// onlyTaker runs again with a signal blocked, which every thread of Go's then inherits.
func onlyTaker(_ folders, seen outcomes) {
	if old := mask(unix.SIG_BLOCK, unix.SIGUSR2); old.Val[0]>>(unix.SIGUSR2-1)&1 == 0 {
		must(unix.Exec(os.Args[0], os.Args, os.Environ()))
	}
	// Go handles it without being asked, and signal.Notify would unblock it on a thread of its own.
	noRestart(unix.SIGUSR2)
	w := waitOn("fifo", unix.O_WRONLY, func() { mask(unix.SIG_UNBLOCK, unix.SIGUSR2) })
	time.Sleep(pause)
	seen.expect("the open", w.interrupt(func() error { return unix.Kill(os.Getpid(), unix.SIGUSR2) }), unix.EINTR)
}

func TestWaitingFIFOLetsItsProcessStop(t *testing.T) { likeBare(t, "group-stop") }

// groupStop stops a process of which one thread waits: the first, or another.
func groupStop(_ folders, seen outcomes) {
	for _, thread := range []string{"first", "other"} {
		cmd := exec.Command(os.Args[0], roleScenario, "fifo-stuck", thread, "", "", "")
		out := value(cmd.StdoutPipe())
		must(cmd.Start())
		value(out.Read(make([]byte, 1)))
		time.Sleep(pause)
		// Aimed at the process, the signal would go to its first thread, which has its own way out.
		must(unix.Tgkill(cmd.Process.Pid, idleThread(cmd.Process.Pid), unix.SIGSTOP))
		var status unix.WaitStatus
		for end := time.Now().Add(patience / 4); !status.Stopped() && time.Now().Before(end); time.Sleep(time.Millisecond) {
			value(unix.Wait4(cmd.Process.Pid, &status, unix.WUNTRACED|unix.WNOHANG, nil))
		}
		if !status.Stopped() {
			seen[fault+"the process did not stop while its "+thread+" thread waited"]++
		}
		must(unix.Kill(cmd.Process.Pid, unix.SIGCONT))
		reader := value(unix.Open(thread, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		seen.expect("the open of the "+thread+" thread goes on", errors.Join(cmd.Wait(), unix.Close(reader)), nil)
	}
}

// idleThread returns a thread of pid that is in no open.
func idleThread(pid int) (tid int) {
	for _, thread := range value(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
		if value(fmt.Sscan(thread.Name(), &tid)); tid != pid && !inOpen(pid, tid) {
			break
		}
	}
	return tid
}

// fifoStuck is groupStop's child. The name of its workspace says which thread is to wait.
func fifoStuck(f folders, _ outcomes) {
	if f.Workspace == "first" {
		must(unix.Mkfifo(f.Workspace, 0o644))
		fmt.Println()
		must(touch(f.Workspace, unix.O_WRONLY))
		return
	}
	w := waitOn(f.Workspace, unix.O_WRONLY)
	fmt.Println()
	must(<-w.done)
}
