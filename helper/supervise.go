//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/inbox"
	"github.com/sbx/sbx/helper/internal/proc"
)

const (
	// commandGrace is how long the command has from TERM to KILL, and
	// leftoverGrace how long the processes have that outlive it.
	commandGrace  = 2 * time.Second
	leftoverGrace = 500 * time.Millisecond
	// killEvery is how often KILL is repeated, for children that were born meanwhile.
	killEvery = 5 * time.Millisecond
)

// supervisor stands between the command and whoever started sbx. The two share
// a process group, so that the terminal and pipelines treat them as one job.
type supervisor struct {
	tree  *proc.Tree
	inbox *inbox.Inbox
	pid   int

	failure atomic.Pointer[error]

	status    unix.WaitStatus
	exited    bool
	stoppedBy unix.Signal
	// asked is set while a request to stop has come from outside.
	asked bool
	// watched is set if limits are measured, which a stopped helper could not do.
	watched bool
	// interrupted, if set, hears of each request to end. The helper may then
	// pause the command for a question, which is no reason to stop itself.
	interrupted func()
}

// newSupervisor makes a tree, unless it is given one.
func newSupervisor(confined bool, tree *proc.Tree) (_ *supervisor, err error) {
	if tree == nil {
		if tree, err = proc.NewTree(confined); err != nil {
			return nil, err
		}
	}
	in, err := inbox.Open(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGWINCH, unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	return &supervisor{tree: tree, inbox: in}, err
}

// fail ends the command from any goroutine.
func (s *supervisor) fail(err error) {
	s.failure.CompareAndSwap(nil, &err)
	_ = unix.Kill(os.Getpid(), unix.SIGCHLD) // wakes the loop
}

// wait returns when no process of the command is left.
func (s *supervisor) wait(pid int, timeout time.Duration) (outcome Outcome) {
	defer s.inbox.Close()
	s.pid = pid
	s.tree.Started(pid)
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	ending := false
	for s.reap(); !s.exited && s.failure.Load() == nil; s.reap() {
		s.mirrorStop(timeout > 0 || s.watched)
		arrival, ok := s.inbox.Next(deadline)
		if !ok && ending {
			break
		}
		if ok {
			s.relay(arrival)
		} else {
			outcome.TimedOut = true
			s.terminate()
		}
		if !ending && (!ok || arrival.Signal == unix.SIGTERM) {
			ending, deadline = true, time.Now().Add(commandGrace)
		}
	}
	s.sweep()
	switch failure := s.failure.Load(); {
	case failure != nil:
		return refused(*failure)
	case outcome.TimedOut:
		outcome.ExitCode = ExitTimeout
	case s.status.Signaled():
		outcome.ExitCode = 128 + int(s.status.Signal())
	default:
		outcome.ExitCode = s.status.ExitStatus()
	}
	return outcome
}

func (s *supervisor) reap() {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED, nil); {
		case err == unix.EINTR:
		case pid <= 0:
			return
		case pid != s.pid || s.exited:
		case status.Continued(), status.StopSignal() == unix.SIGCONT: // the second is how macOS says it
			s.stoppedBy = 0
		case status.Stopped():
			s.stoppedBy = status.StopSignal()
		default:
			s.status, s.exited = status, true
		}
	}
}

// relay passes a signal on, unless the terminal has sent it to the command too.
func (s *supervisor) relay(a inbox.Arrival) {
	switch a.Signal {
	case unix.SIGCHLD:
		return
	case unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU:
		s.asked = true
	case unix.SIGCONT:
		s.asked = false
	case unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM:
		if s.interrupted != nil {
			defer s.interrupted()
		}
	}
	if a.FromTerminal && a.Signal != unix.SIGALRM {
		group, _ := unix.Getpgid(s.pid)
		session, _ := unix.Getsid(0)
		// A hang-up goes to the session's leader alone.
		if group == unix.Getpgrp() && (a.Signal != unix.SIGHUP || session != os.Getpid()) {
			return
		}
	}
	_ = unix.Kill(s.pid, a.Signal) // it has not been reaped, so the id is still its own
}

// mirrorStop stops the helper when the command stops, which is how a shell
// learns of it. A command cannot dodge its timeout that way, and SIGSTOP is
// left alone: whoever sends it will continue the command, not the helper.
func (s *supervisor) mirrorStop(hasTimeout bool) {
	if s.stoppedBy == 0 || !s.asked && (hasTimeout || s.stoppedBy == unix.SIGSTOP && (s.interrupted != nil || !console(0).inForeground())) {
		return
	}
	signal := s.stoppedBy
	if signal != unix.SIGTTIN && signal != unix.SIGTTOU {
		signal = unix.SIGTSTP
	}
	s.stoppedBy, s.asked = 0, false
	s.inbox.Stop(signal)
}

func (s *supervisor) terminate() {
	s.tree.Signal(unix.SIGTERM)
	s.tree.Signal(unix.SIGCONT)
}

// sweep ends whatever is left: with a grace, unless the command has had its own.
func (s *supervisor) sweep() {
	var deadline time.Time
	if s.exited && !s.tree.Empty() {
		s.terminate()
		deadline = time.Now().Add(leftoverGrace)
	}
	for ; !s.tree.Empty(); s.reap() {
		if !time.Now().Before(deadline) {
			s.tree.Kill()
		}
		s.inbox.Next(time.Now().Add(killEvery))
	}
}
