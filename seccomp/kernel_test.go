//go:build linux && (amd64 || arm64)

package seccomp

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

const childVariable = "SBX_TEST_CHILD"

// inChild runs the calling test again in a process of its own, since nothing lifts a filter.
func inChild(t *testing.T, role string) (string, syscall.WaitStatus) {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), childVariable+"="+role)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(out), cmd.ProcessState.Sys().(syscall.WaitStatus)
}

// install filters the calling thread, and returns its listener.
func install(t *testing.T, o Options, flags uintptr) int {
	runtime.LockOSThread()
	filter := Native().Filter(o)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		t.Fatalf("install the filter: %v", errno)
	}
	return int(fd)
}

func TestOnTheKernel(t *testing.T) {
	if os.Getenv("SBX_SANDBOX") != "" {
		t.Skip("an outer sbx has the one listener")
	}
	if os.Getenv(childVariable) == "" {
		if out, status := inChild(t, "filtered"); status != 0 || !strings.Contains(out, "--- PASS") {
			t.Fatalf("status %#x\n%s", status, out)
		}
		return
	}
	// Each call has an argument that is not valid, so none has an effect even bare.
	const bad, high = ^uintptr(0), 1 << 32
	calls := []struct {
		name string
		nr   uintptr
		args [6]uintptr
		want unix.Errno
	}{
		{"an allowed call", unix.SYS_FSYNC, [6]uintptr{bad}, unix.EBADF},
		{"a read", unix.SYS_OPENAT, [6]uintptr{bad, 0, unix.O_RDONLY}, unix.EFAULT},
		{"a terminal getter", unix.SYS_IOCTL, [6]uintptr{bad, unix.TCGETS}, unix.EBADF},
		{"TIOCSTI", unix.SYS_IOCTL, [6]uintptr{bad, unix.TIOCSTI}, unix.EPERM},
		{"TIOCSTI with bit 32", unix.SYS_IOCTL, [6]uintptr{bad, high | unix.TIOCSTI}, unix.EPERM},
		{"file flags", unix.SYS_IOCTL, [6]uintptr{bad, unix.FS_IOC_SETFLAGS}, unix.ENOTTY},
		{"access mode 3", unix.SYS_OPENAT, [6]uintptr{bad, 0, 3}, unix.EACCES},
		{"clone3", unix.SYS_CLONE3, [6]uintptr{}, unix.ENOSYS},
		{"io_uring", unix.SYS_IO_URING_SETUP, [6]uintptr{}, unix.ENOSYS},
		{"vsock", unix.SYS_SOCKET, [6]uintptr{high | unix.AF_VSOCK, 0xff1}, unix.EAFNOSUPPORT},
		{"MPTCP", unix.SYS_SOCKET, [6]uintptr{unix.AF_INET, 0xff1, unix.IPPROTO_MPTCP}, unix.EPROTONOSUPPORT},
		{"Fast Open", unix.SYS_SENDTO, [6]uintptr{bad, 0, 0, unix.MSG_FASTOPEN}, unix.EOPNOTSUPP},
		{"a second listener", unix.SYS_SECCOMP, [6]uintptr{unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}, unix.EPERM},
		// The listener is closed, as when the broker has died.
		{"a namespace", unix.SYS_UNSHARE, [6]uintptr{unix.CLONE_NEWUSER | 1}, unix.ENOSYS},
		{"setns", unix.SYS_SETNS, [6]uintptr{bad}, unix.ENOSYS},
		{"chroot", unix.SYS_CHROOT, [6]uintptr{}, unix.ENOSYS},
		{"a write", unix.SYS_OPENAT, [6]uintptr{bad, 0, unix.O_WRONLY}, unix.ENOSYS},
		{"a setuid file", unix.SYS_OPENAT, [6]uintptr{bad, 0, unix.O_CREAT, 0o4755}, unix.ENOSYS},
		{"openat2", unix.SYS_OPENAT2, [6]uintptr{bad}, unix.ENOSYS},
		{"fchmod", unix.SYS_FCHMOD, [6]uintptr{bad}, unix.ENOSYS},
		{"connect", unix.SYS_CONNECT, [6]uintptr{bad}, unix.ENOSYS},
	}
	listener := install(t, Options{Features: TrapWrites | TrapMetadata}, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if err := unix.Close(listener); listener < 3 || err != nil {
		t.Fatalf("listener %d: %v", listener, err)
	}
	for _, c := range calls {
		if _, _, got := unix.Syscall6(c.nr, c.args[0], c.args[1], c.args[2], c.args[3], c.args[4], c.args[5]); got != c.want {
			t.Errorf("%s: %v, want %v", c.name, got, c.want)
		}
	}
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		t.Errorf("PR_SET_DUMPABLE 0: %v, want success", err)
	}
	if dumpable, err := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); dumpable != 1 {
		t.Errorf("PR_SET_DUMPABLE 0 took effect: %d, %v", dumpable, err)
	}
}

func TestKernelKillsAnI386Call(t *testing.T) {
	role := os.Getenv(childVariable)
	if role == "" {
		if runtime.GOARCH != "amd64" {
			t.Skip("needs amd64")
		}
		if _, status := inChild(t, "bare"); status != 0 {
			t.Skip("this kernel takes no i386 calls")
		}
		if out, status := inChild(t, "filtered"); status.Signal() != unix.SIGSYS {
			t.Fatalf("status %#x, want death by SIGSYS\n%s", status, out)
		}
		return
	}
	code, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	copy(code, []byte{0xb8, 20, 0, 0, 0, 0xcd, 0x80, 0xc3}) // mov $getpid, %eax; int $0x80; ret
	entry := &code[0]
	closure := &entry
	if role == "filtered" {
		_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) // lowering it cannot fail
		install(t, Options{}, 0)
	}
	if pid := (*(*func() int32)(unsafe.Pointer(&closure)))(); int(pid) != os.Getpid() {
		t.Fatalf("getpid gave %d", pid)
	}
}
