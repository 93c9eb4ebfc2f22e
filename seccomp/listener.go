//go:build linux && (amd64 || arm64)

package seccomp

import (
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Listener is the descriptor on which the kernel delivers the calls that a
// filter sends on. Its methods are safe for concurrent use. They are the
// ioctls of seccomp_unotify(2).
type Listener int

// Request is struct seccomp_notif: one call, whose thread is waiting.
type Request struct {
	ID   uint64
	TID  uint32
	_    uint32
	Nr   int32
	_    uint32
	IP   uint64
	Args [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

type addFD struct {
	id                             uint64
	flags, source, target, fdFlags uint32
}

// ioctl repeats a request that one of the helper's own signals interrupted.
func (l Listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(arg))
		if errno == 0 {
			return int(n), nil
		} else if errno != unix.EINTR {
			return -1, errno
		}
	}
}

// Receive waits for a call. ENOENT means that the caller went away first.
func (l Listener) Receive(r *Request) error {
	*r = Request{}
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(r))
	return err
}

// Answer makes the call return value, or fail with errno.
func (l Listener) Answer(id uint64, value int64, errno unix.Errno) error {
	r := response{id: id, value: value, errno: -int32(errno)}
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
	return err
}

// Continue lets the kernel make the call. It reads the arguments anew, so
// nothing that the broker saw of them can be relied on.
func (l Listener) Continue(id uint64) error {
	r := response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
	return err
}

// Waiting reports whether the caller still waits, and so whether what was
// opened or read by its thread id was really its own.
func (l Listener) Waiting(id uint64) bool {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

// AddFD copies fd into the caller, as number at or, if that is negative, as the
// lowest free one. It returns the number.
//
// SECCOMP_ADDFD_FLAG_SEND would save a round trip, and is wrong twice over. The
// caller would run on while fd is open here, with its locks. And on most kernels
// a signal to the broker makes the call return 0.
func (l Listener) AddFD(id uint64, fd, at int, closeOnExec bool) (int, error) {
	request := addFD{id: id, source: uint32(fd)}
	if at >= 0 {
		request.flags, request.target = unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(at)
	}
	if closeOnExec {
		request.fdFlags = unix.O_CLOEXEC
	}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// WaitKillable returns once the caller waits in a way that only its death can end. The
// kernel moves it there when it next wakes, so this wakes it, by offering fd
// under a number that no process can have.
func (l Listener) WaitKillable(id uint64, fd int) {
	_, _ = l.AddFD(id, fd, math.MaxInt32, true) // EBADF, or the caller has died
}

// Orphaned reports whether no process is left under the filter.
func (l Listener) Orphaned() bool {
	fds := []unix.PollFd{{Fd: int32(l)}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0
}

// WakeInPlace says whether caller and broker hand the CPU straight to each
// other, which makes a round trip several times quicker. Before Linux 6.6 it does nothing.
func (l Listener) WakeInPlace(on bool) {
	var flags uintptr
	if on {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)
}
