//go:build linux && (amd64 || arm64)

package broker

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// These tests play the broker to a thread of their own, so that they decide the
// order of events which elsewhere is a race.

// trapped runs body on a thread whose calls of one kind wait at the listener. As
// before Linux 5.19, SIGWINCH cancels them at any time.
func trapped(t *testing.T, nr uint32, body func()) seccomp.Listener {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: nr, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	var listener uintptr
	installed := make(chan unix.Errno)
	go func() {
		runtime.LockOSThread()
		var others unix.Sigset_t // Go's preemption, or a child's SIGCHLD, would cancel a call too
		others.Val[0] = ^uint64(1 << (unix.SIGWINCH - 1))
		_ = unix.PthreadSigmask(unix.SIG_BLOCK, &others, nil)
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // or the next call fails
		var errno unix.Errno
		listener, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
			uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
		if installed <- errno; errno == 0 {
			body()
		}
	}()
	if errno := <-installed; errno != 0 {
		t.Skipf("no listener: %v", errno)
	}
	closing(t, int(listener))
	return seccomp.Listener(listener)
}

func TestStraySignalCancelsNoCallOfTheRig(t *testing.T) {
	r := anyCall(t)
	check(t, unix.Tgkill(os.Getpid(), int(r.caller.TID), unix.SIGCHLD))
	time.Sleep(20 * time.Millisecond) // if it is too short, the test only gets easier
	want(t, "still waiting", r.broker.listener.Waiting(r.caller.ID), true)
}

// rig is a call whose caller is waiting.
type rig struct {
	*worker
	t *testing.T
	// result is what the caller gets: a value, or a negative errno.
	result chan int
}

// waiting has a thread call nr with args. The call never reaches the kernel.
func waiting(t *testing.T, nr uint32, arguments ...uintptr) rig {
	b, result := ownCall(t).broker, make(chan int, 1)
	a := append(arguments, 0, 0, 0, 0)
	b.listener = trapped(t, nr, func() {
		value, _, errno := unix.Syscall6(uintptr(nr), a[0], a[1], a[2], a[3], 0, 0)
		if errno != 0 {
			value = -uintptr(errno)
		}
		result <- int(value)
	})
	r := rig{b.readyWorker(), t, result}
	t.Cleanup(r.caller.Release)
	t.Cleanup(r.close)
	r.receive()
	return r
}

func anyCall(t *testing.T) rig { return waiting(t, unix.SYS_GETPRIORITY) }

func (r rig) receive() { check(r.t, r.caller.Receive(true)) }

// cancel interrupts the call. The kernel will send it again.
func (r rig) cancel() {
	check(r.t, unix.Tgkill(os.Getpid(), int(r.caller.TID), unix.SIGWINCH))
	eventually(r.t, "the call is cancelled", func() bool { return !r.broker.listener.Waiting(r.caller.ID) })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(10 * time.Second); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(end) {
			t.Fatal("never happened:", what)
		}
	}
}

func want[T comparable](t *testing.T, what string, got any, expected T) {
	t.Helper()
	if got != any(expected) {
		t.Errorf("%s: got %v, want %v", what, got, expected)
	}
}

func value[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func closing(t *testing.T, fd int) int {
	t.Cleanup(func() { _ = unix.Close(fd) })
	return fd
}

// memory copies data to where a call can point at it.
func memory(t *testing.T, data string) ([]byte, uint64) {
	page := value(unix.Mmap(-1, 0, unix.PathMax, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
	t.Cleanup(func() { check(t, unix.Munmap(page)) })
	copy(page, data)
	return page, uint64(uintptr(unsafe.Pointer(&page[0])))
}

func named(t *testing.T, path string) name {
	_, addr := memory(t, path)
	return name{unix.AT_FDCWD, addr}
}

func realDir(t *testing.T) string { return value(filepath.EvalSymlinks(t.TempDir())) }

func content(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return "absent"
	}
	return string(data)
}

// child starts a process that waits, in the group that join leads or in a new one.
func child(t *testing.T, join int, files ...*os.File) *exec.Cmd {
	cmd := exec.Command("cat")
	cmd.SysProcAttr, cmd.ExtraFiles = &unix.SysProcAttr{Setpgid: true, Pgid: join}, files
	value(cmd.StdinPipe())
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd
}

// stopped starts a process whose signals stay pending, where they can be seen.
func stopped(t *testing.T, join int) int {
	pid := child(t, join).Process.Pid
	check(t, unix.Kill(pid, unix.SIGSTOP), unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED, nil))
	return pid
}

// unheard is a Monitor that approves nothing.
type unheard struct{}

func (unheard) Denied(context.Context, policy.Request, policy.Decision) bool { return false }
func (unheard) Started(int, string, []string, string)                        {}
