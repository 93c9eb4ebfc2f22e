//go:build linux && (amd64 || arm64)

package caller

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Hold keeps a new descriptor until Release. It gives EMFILE for one above the
// ceiling, and passes err on, so that it can wrap the call that opens it.
func (t *Thread) Hold(fd int, err error) (int, error) {
	if err != nil {
		return fd, err
	}
	t.held = append(t.held, fd)
	if fd >= t.Proc.Ceiling {
		return -1, unix.EMFILE
	}
	return fd, nil
}

// Adopt is Hold for a descriptor whose opening has had an effect, and which
// therefore has to reach the caller even if it is above the ceiling.
func (t *Thread) Adopt(fds ...int) { t.held = append(t.held, fds...) }

// Disown lets a held descriptor outlast the call.
func (t *Thread) Disown(fd int) {
	t.held = slices.DeleteFunc(t.held, func(held int) bool { return held == fd })
}

// Drop closes a held descriptor early.
func (t *Thread) Drop(fd int) {
	if i := slices.Index(t.held, fd); i >= 0 {
		t.held = slices.Delete(t.held, i, i+1)
		_ = unix.Close(fd)
	}
}

// Release closes the held descriptors. It has to come before the answer: a program
// that is still open for writing here could not be run by the caller (ETXTBSY).
func (t *Thread) Release() {
	for _, fd := range t.held {
		_ = unix.Close(fd)
	}
	t.held = t.held[:0]
}

// LinkOf names a descriptor of the caller's, or its directory, relative to /proc.
func (t *Thread) LinkOf(fd int) string {
	if fd == unix.AT_FDCWD {
		return strconv.Itoa(int(t.TID)) + "/cwd"
	}
	return strconv.Itoa(int(t.TID)) + "/fd/" + strconv.Itoa(fd)
}

// Pin opens what a descriptor of the caller refers to, by path only.
func (t *Thread) Pin(fd int) (int, error) {
	pinned, err := t.Hold(unix.Openat(t.Proc.Dir, t.LinkOf(fd), unix.O_PATH|unix.O_CLOEXEC, 0))
	if err == unix.ENOENT {
		err = unix.EBADF
	}
	return pinned, err
}

// DupFD copies a descriptor of the caller: the same open file, flags and all.
// It gives EPERM for one that is out of reach. See pidfd_getfd(2).
//
// Before Linux 6.9 only a process's first thread can have a pidfd. Once that one has
// called pthread_exit, or for a descriptor that another thread made after
// unshare(CLONE_FILES), nothing can be copied, so bind, listen and connect fail
// with EPERM. Files are not affected, since Pin reaches them through /proc.
func (t *Thread) DupFD(fd int) (int, error) {
	// A pidfd stays with its thread, so one whose id was reused just fails.
	if t.pidfdOf == t.TID && t.threadPidfds {
		if copied, err := t.Hold(unix.PidfdGetfd(t.pidfd, fd, 0)); err == nil {
			return copied, nil
		}
	}
	t.closePidfd()
	pid, flags := int(t.TID), unix.PIDFD_THREAD
	if !t.threadPidfds {
		pid, _ = t.PID() // pidfd_open refuses 0
		flags = 0
	}
	pidfd, err := unix.PidfdOpen(pid, flags)
	if err != nil {
		return -1, err
	}
	t.pidfd, t.pidfdOf = pidfd, t.TID
	copied, err := t.Hold(unix.PidfdGetfd(pidfd, fd, 0))
	missing := err == unix.EBADF || err == unix.ESRCH
	if pid == int(t.TID) || (err != nil && !missing) {
		return copied, err
	}
	// It came from the first thread, which may have ended or have other descriptors.
	if err == nil {
		if err = SameFile(copied, int(t.TID), fd); !errors.Is(err, ErrDiffers) && err != unix.EBADF {
			return copied, nil // also on a kernel that cannot compare
		}
	}
	if _, err := t.Pin(fd); err != nil || fd < 0 {
		return -1, cmp.Or(err, error(unix.EBADF))
	}
	return -1, unix.EPERM
}

func (t *Thread) closePidfd() {
	if t.pidfdOf != 0 {
		_ = unix.Close(t.pidfd)
	}
	t.pidfdOf = 0
}

// SameFile returns nil if a descriptor of the broker's and one of the thread tid
// are one open file, and ErrDiffers if they are not. See kcmp(2).
func SameFile(own, tid, its int) error {
	const files = 0 // KCMP_FILE
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(unix.Getpid()), uintptr(tid),
		files, uintptr(own), uintptr(its), 0)
	if errno != 0 {
		return errno
	} else if order != 0 {
		return ErrDiffers
	}
	return nil
}

// ErrDiffers is SameFile's no.
var ErrDiffers = errors.New("different files")

// ReplaceFD puts fd in the place of the caller's descriptor number, to be closed on exec.
func (t *Thread) ReplaceFD(number, fd int) error {
	_, err := t.listener.AddFD(t.ID, fd, number, true)
	return err
}

// AddFD hands the caller a descriptor, and returns its number there.
func (t *Thread) AddFD(fd int, closeOnExec bool) (int, error) {
	number, err := t.listener.AddFD(t.ID, fd, -1, closeOnExec)
	t.Woken = true
	t.Transcript.noteAdded(number, err)
	if err == unix.ENOENT || err == unix.ESRCH {
		t.Transcript.postponeFD(fd, closeOnExec)
		return 0, ErrGone
	}
	return number, err
}
