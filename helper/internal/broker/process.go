//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// processHandler carries out the calls that reach other processes, which Landlock
// does not keep inside the sandbox: limits, priorities, System V objects, terminals
// and, on older kernels, signals. It also watches exec.
type processHandler struct {
	udp    *udpSockets
	caller *caller.Thread
	judge  *judge
	actor  *actor
	paths  *resolver
	reply  *replier

	kernel *Kernel
	tree   *proc.Tree
	ipc    *ipcObjects
	stderr *errorStream
}

// continueInside lets through a call that names a process by a register, which
// the caller cannot change afterwards.
func (h *processHandler) continueInside(pid int) error {
	switch {
	case pid <= 0, h.judge.inside(pid): // the kernel refuses the first itself
		return errContinue
	case unix.Kill(pid, 0) == unix.ESRCH:
		return unix.ESRCH
	case h.caller.Nr == unix.SYS_KILL && h.caller.IntArg(1) == 0: // it only asks whether the process is there
		return unix.EPERM
	}
	q := policy.Request{Op: policy.Signal, Command: "process " + strconv.Itoa(pid)}
	if name := seccomp.Native().Name(h.caller.Nr); !strings.Contains(name, "kill") && !strings.Contains(name, "sig") {
		q.Op, q.Command = policy.SystemCall, name+" on "+q.Command
	}
	q.Process = policy.Outside
	return h.refusal(q)
}

// ioctl covers the two requests that the filter sends on: FIOASYNC, and TIOCGPTPEER(2const).
func (h *processHandler) ioctl(number int, request uint32) (int, error) {
	if request == seccomp.FIOASYNC {
		return 0, h.setAsync(number)
	}
	master, err := h.caller.DupFD(number)
	if err != nil {
		return 0, err
	}
	// Whoever holds one end of a terminal may have the other.
	if st, err := fstat(master); err != nil || st.Rdev != devicePtmx {
		return 0, unix.ENOTTY
	}
	if h.caller.IntArg(2)&unix.O_PATH != 0 {
		return 0, unix.EINVAL // such a descriptor cannot be handed over
	}
	fd, err := h.actor.open(func() (int, error) { return peerOf(master, h.caller.IntArg(2)) })
	if err != nil {
		return 0, err
	}
	return h.caller.AddFD(fd, h.caller.IntArg(2)&unix.O_CLOEXEC != 0)
}
