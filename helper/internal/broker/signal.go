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
		if target == self && c.Kernel.Interrupts && c.lists("SigCgt", signal) {
			// Sent now, it would cancel this very call, which would fail with EINTR.
			c.last = func() { _ = c.Tree.Send(self, signal) }
		} else if err := c.Tree.Send(target, signal); err == unix.EINVAL {
			return err
		}
	}
	return nil
}

// lists reports whether a set of signals in the caller's status has signal.
func (c *call) lists(set string, signal unix.Signal) bool {
	status, _ := c.readStatus()
	return signal > 0 && status.Bits(set, 16)>>(signal-1)&1 != 0
}

// signalPidfd sends the signal itself, since the descriptor could be swapped.
func (c *call) signalPidfd() error {
	const toGroup = 4 // PIDFD_SIGNAL_PROCESS_GROUP
	info, err := proc.Read(int(c.TID), "fdinfo/"+strconv.Itoa(c.int(0)))
	pid := proc.Fields(info).Int("Pid")
	if dir, err := c.pin(c.int(0)); err == nil && pid == 0 { // a process's folder in /proc serves too
		path, _ := c.pathOf(dir)
		if owner, entry := procOwner(path); entry == "" {
			pid = owner
		}
	}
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
	if c.Kernel.NoBorrowing && !c.layer.nested() && !hasTerminal() {
		return -1, errContinue // every terminal within reach is the command's own
	}
	fd, err := c.borrow(number)
	if err != nil {
		return -1, err
	}
	if isTerminal(fd) {
		return -1, unix.EPERM
	}
	return fd, c.stillWaiting()
}

func isTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}

// hasTerminal reports whether the command may have inherited one.
func hasTerminal() bool {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err != unix.ENXIO || isTerminal(0) || isTerminal(1) || isTerminal(2)
}

func (c *call) control(number int, trap, request uintptr, arg unsafe.Pointer) error {
	fd, err := c.borrow(number)
	if err = cmp.Or(err, c.stillWaiting()); err != nil {
		return err
	}
	_, _, errno := unix.Syscall(trap, uintptr(fd), request, uintptr(arg))
	return asError(errno)
}
