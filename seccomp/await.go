//go:build linux && (amd64 || arm64)

package seccomp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Await is Receive for a call that may be long in coming. A goroutine that blocks
// in the ordinary way keeps its P for 10 ms, while the Go runtime's sysmon wakes some
// fifty times, each at the cost of whatever the command is running.
//
// With Receive in its place, compiling 30 C files takes 4,400 context switches and
// not 3,100, and a program that writes a file every 5 ms takes a tenth more CPU time.
func (l Listener) Await(r *Request) error {
	for {
		*r = Request{}
		if errno := l.await(r); errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

// The stack may not grow between the runtime's two hooks.
//
//go:nosplit
func (l Listener) await(r *Request) unix.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_RECV,
		uintptr(unsafe.Pointer(r)), 0, 0, 0)
	exitsyscall()
	return errno
}

// The runtime keeps these two open to other packages: go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
