//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/seccomp"
)

// Below ABI 6 Landlock does not keep signals inside, so the broker does.

func (c *call) kill(pid int, signal unix.Signal) error {
	// A group that was founded inside has no member outside.
	if pid > 0 || pid < -1 && c.inside(-pid) {
		return c.continueInside(max(pid, -pid))
	}
	self, err := c.pid()
	if err != nil {
		return err
	}
	group := -pid
	if pid == 0 {
		group, _ = unix.Getpgid(self)
	}
	targets := slices.DeleteFunc(c.Tree.Members(), func(member int) bool {
		its, _ := unix.Getpgid(member)
		return pid == -1 && member == self || pid != -1 && its != group || !c.inside(member)
	})
	if len(targets) == 0 {
		if pid != -1 && unix.Kill(pid, 0) != unix.ESRCH {
			return unix.EPERM
		}
		return unix.ESRCH
	}
	if err := c.stillWaiting(); err != nil {
		return err
	}
	for _, target := range targets {
		if err := c.Tree.Send(target, signal); err == unix.EINVAL {
			return err
		}
	}
	return nil
}

// signalPidfd sends the signal itself, since the descriptor could be swapped.
func (c *call) signalPidfd() error {
	const toGroup = 4 // PIDFD_SIGNAL_PROCESS_GROUP
	info, err := proc.Read(int(c.TID), "fdinfo/"+strconv.Itoa(c.int(0)))
	pid := proc.Fields(info).Int("Pid")
	switch {
	case err != nil, pid == 0:
		return unix.EBADF
	case pid < 0:
		return unix.ESRCH
	}
	fd, err := c.hold(unix.PidfdOpen(pid, 0))
	if err != nil {
		return err
	} else if !c.inside(pid) || c.int(3)&toGroup != 0 {
		return unix.EPERM
	}
	var siginfo *unix.Siginfo
	if c.Args[2] != 0 {
		siginfo = new(unix.Siginfo)
		err = c.read(c.Args[2], bytesOf(siginfo))
	}
	if err = cmp.Or(err, c.stillWaiting()); err != nil {
		return err
	}
	return unix.PidfdSendSignal(fd, unix.Signal(c.int(1)), siginfo, c.int(3))
}

// fcntl covers the requests that make a file send signals.
func (c *call) fcntl(number, request int) error {
	switch request {
	case unix.F_SETOWN:
		if owner := c.int(2); owner != 0 {
			return c.continueInside(max(owner, -owner))
		}
		return errContinue
	case unix.F_SETOWN_EX:
		var owner struct{ kind, pid int32 }
		if err := c.read(c.Args[2], bytesOf(&owner)); err != nil {
			return err
		} else if owner.pid != 0 && !c.inside(int(owner.pid)) {
			return unix.EPERM
		}
		return c.control(number, unix.SYS_FCNTL, unix.F_SETOWN_EX, unsafe.Pointer(&owner))
	}
	fd, err := c.borrowForAsync(number)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, c.int(2))
	}
	return err
}

func (c *call) setAsync(number int) error {
	var on int32
	fd, err := c.borrowForAsync(number)
	if err = cmp.Or(err, c.read(c.Args[2], bytesOf(&on))); err != nil {
		return err
	}
	return unix.IoctlSetPointerInt(fd, seccomp.FIOASYNC, int(on))
}

// borrowForAsync refuses a terminal, which would signal its whole foreground group.
func (c *call) borrowForAsync(number int) (int, error) {
	fd, err := c.borrow(number)
	if err != nil {
		return -1, err
	}
	if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
		return -1, unix.EPERM
	}
	return fd, c.stillWaiting()
}

func (c *call) control(number int, trap, request uintptr, arg unsafe.Pointer) error {
	fd, err := c.borrow(number)
	if err = cmp.Or(err, c.stillWaiting()); err != nil {
		return err
	}
	_, _, errno := unix.Syscall(trap, uintptr(fd), request, uintptr(arg))
	return asError(errno)
}
