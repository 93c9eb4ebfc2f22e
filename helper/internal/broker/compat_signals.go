//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// Below landlock.ABIScopes (Linux 6.12) Landlock does not keep signals inside, so the
// broker judges them all. It sends those by pidfd, and those to a group that began
// outside the sandbox, itself: they name sbx as their sender.
//
// Below landlock.ABIScopedOwners it also judges whom a file may signal (F_SETOWN in
// fcntl(2)), since Landlock may let that reach the whole of the caller's process
// group. F_SETOWN works for processes and groups inside. O_ASYNC on a terminal fails
// with EPERM, and the filter refuses SIOCSPGRP and FIOSETOWN.

// kill reads pid as kill(2) does: 0 is the caller's group, -1 all, and less a group.
func (h *processHandler) kill(pid int, signal unix.Signal) error {
	// A group that was founded inside has no member outside.
	if pid > 0 || (pid < -1 && h.judge.inside(-pid)) {
		return h.continueInside(max(pid, -pid))
	}
	self, err := h.caller.PID()
	if err != nil {
		return err
	}
	group := -pid
	if pid == 0 {
		group, _ = unix.Getpgid(self)
	}
	addressed := func(member int) bool {
		if pid == -1 {
			return member != self
		}
		its, _ := unix.Getpgid(member)
		return its == group
	}
	targets := slices.DeleteFunc(h.tree.Members(), func(member int) bool {
		return !addressed(member) || !h.judge.inside(member)
	})
	if len(targets) == 0 {
		if pid != -1 && unix.Kill(pid, 0) != unix.ESRCH {
			return unix.EPERM
		}
		return unix.ESRCH
	}
	if err := h.caller.StillWaiting(); err != nil {
		return err
	}
	for _, target := range targets {
		if target == self && h.kernel.NoWaitKillable && h.caller.HasSignal("SigCgt", signal) {
			// Sent now, it would cancel this very call, which would fail with EINTR.
			h.reply.afterAnswer = func() { _ = h.tree.Send(self, signal) }
		} else if err := h.tree.Send(target, signal); err == unix.EINVAL {
			return err
		}
	}
	return nil
}

// signalPidfd sends the signal itself, since the descriptor could be swapped.
func (h *processHandler) signalPidfd() error {
	const toGroup = 4 // PIDFD_SIGNAL_PROCESS_GROUP
	info, err := proc.Read(int(h.caller.TID), "fdinfo/"+strconv.Itoa(h.caller.IntArg(0)))
	pid := proc.Fields(info).Int("Pid")
	if dir, err := h.caller.Pin(h.caller.IntArg(0)); err == nil && pid == 0 { // a process's directory in /proc serves too
		path, _ := h.paths.pathOf(dir)
		if owner, entry := policy.ProcEntry(path); entry == "" {
			pid = owner
		}
	}
	switch {
	case err != nil, pid == 0:
		return unix.EBADF
	case pid < 0:
		return unix.ESRCH
	}
	fd, err := h.caller.Hold(unix.PidfdOpen(pid, 0))
	if err != nil {
		return err
	} else if !h.judge.inside(pid) || h.caller.IntArg(3)&toGroup != 0 {
		return unix.EPERM
	}
	var siginfo *unix.Siginfo
	if h.caller.Args[2] != 0 {
		siginfo = new(unix.Siginfo)
		err = h.caller.Read(h.caller.Args[2], caller.BytesOf(siginfo))
	}
	if err = cmp.Or(err, h.caller.StillWaiting()); err != nil {
		return err
	}
	return unix.PidfdSendSignal(fd, unix.Signal(h.caller.IntArg(1)), siginfo, h.caller.IntArg(3))
}

// fcntl covers the requests that make a file send signals.
func (h *processHandler) fcntl(number, request int) error {
	switch request {
	case unix.F_SETOWN:
		if owner := h.caller.IntArg(2); owner != 0 {
			return h.continueInside(max(owner, -owner))
		}
		return errContinue
	case unix.F_SETOWN_EX:
		var owner struct{ kind, pid int32 }
		if err := h.caller.Read(h.caller.Args[2], caller.BytesOf(&owner)); err != nil {
			return err
		} else if owner.pid != 0 && !h.judge.inside(int(owner.pid)) {
			return unix.EPERM
		}
		return h.control(number, unix.SYS_FCNTL, unix.F_SETOWN_EX, unsafe.Pointer(&owner))
	}
	fd, err := h.dupForAsync(number)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, h.caller.IntArg(2))
	}
	return err
}

func (h *processHandler) setAsync(number int) error {
	var on int32
	fd, err := h.dupForAsync(number)
	if err = cmp.Or(err, h.caller.Read(h.caller.Args[2], caller.BytesOf(&on))); err != nil {
		return err
	}
	return unix.IoctlSetPointerInt(fd, seccomp.FIOASYNC, int(on))
}

// dupForAsync refuses a terminal, which would signal its whole foreground group.
//
// Without pidfd_getfd, as in Docker, the broker cannot tell a terminal from another
// file, so O_ASYNC fails on every descriptor if sbx has a terminal. nginx needs it,
// and so a container without -t.
func (h *processHandler) dupForAsync(number int) (int, error) {
	if h.kernel.NoPidfdGetfd && !h.judge.layer.nested() && !hasTerminal() {
		return -1, errContinue // every terminal within reach is the command's own
	}
	fd, err := h.caller.DupFD(number)
	if err != nil {
		return -1, err
	}
	if isTerminal(fd) {
		return -1, unix.EPERM
	}
	return fd, h.caller.StillWaiting()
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

func (h *processHandler) control(number int, trap, request uintptr, arg unsafe.Pointer) error {
	fd, err := h.caller.DupFD(number)
	if err = cmp.Or(err, h.caller.StillWaiting()); err != nil {
		return err
	}
	_, _, errno := unix.Syscall(trap, uintptr(fd), request, uintptr(arg))
	return asError(errno)
}
