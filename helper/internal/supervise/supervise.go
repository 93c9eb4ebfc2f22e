//go:build darwin || (linux && (amd64 || arm64))

package supervise

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/helper/internal/signals"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
)

const (
	// commandGrace is how long the command has from TERM to KILL, and
	// leftoverGrace how long the processes have that outlive it.
	commandGrace  = 2 * time.Second
	leftoverGrace = 500 * time.Millisecond
	// killEvery is how often KILL is repeated, for children that were born meanwhile.
	killEvery = 5 * time.Millisecond
)

// Supervisor stands between the command and whoever started sbx. The two share
// a process group, so that the terminal and pipelines treat them as one job.
type Supervisor struct {
	tree  *proc.Tree
	queue *signals.Queue
	pid   int

	watchdog watchdog
	// sharedMemory lists the run's entries in /dev/shm.
	sharedMemory func() []string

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

// New takes over this process's signals and children. From then on a signal
// cannot end the helper before it has cleaned up.
func New(confined bool) (*Supervisor, error) {
	tree, err := proc.NewTree(confined)
	if err != nil {
		return nil, err
	}
	in, err := signals.Open(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGWINCH, unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	return &Supervisor{tree: tree, queue: in, watchdog: newWatchdog(), sharedMemory: func() []string { return nil }}, err
}

// Tree is the command's processes.
func (s *Supervisor) Tree() *proc.Tree { return s.tree }

// OnInterrupt has f hear of each request to end. It comes before Run.
func (s *Supervisor) OnInterrupt(f func()) { s.interrupted = f }

// CountSharedMemory has the files that list names count as the command's memory. It comes before Run.
func (s *Supervisor) CountSharedMemory(list func() []string) { s.sharedMemory = list }

// Run has start start c, and returns when no process of it is left.
func (s *Supervisor) Run(c Command, l policy.Limits, start func(Command) (pid int, err error)) protocol.Outcome {
	stop, err := s.watchdog.start(s.tree)
	if err != nil {
		return protocol.Refused(err)
	}
	defer stop()
	return s.limited(l, c, func(c Command) protocol.Outcome {
		pid, err := start(c)
		if cannotExecute(err) {
			return protocol.NotStarted(c.Args[0], err)
		} else if err != nil {
			return protocol.Refused(fmt.Errorf("cannot start the sandbox: %w", err))
		}
		return s.wait(pid, l.Timeout)
	})
}

// Fail ends the command from any goroutine.
func (s *Supervisor) Fail(err error) {
	s.failure.CompareAndSwap(nil, &err)
	_ = unix.Kill(os.Getpid(), unix.SIGCHLD) // wakes the loop
}

// wait returns when no process of the command is left.
func (s *Supervisor) wait(pid int, timeout time.Duration) (outcome protocol.Outcome) {
	defer s.queue.Close()
	s.pid = pid
	s.tree.Started(pid)
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	ending := false
	for s.reap(); !s.exited && s.failure.Load() == nil; s.reap() {
		s.mirrorStop(timeout > 0 || s.watched)
		received, ok := s.queue.Next(deadline)
		if !ok && ending {
			break
		}
		if ok {
			s.relay(received)
		} else {
			outcome.TimedOut = true
			s.terminate()
		}
		if !ending && (!ok || received.Signal == unix.SIGTERM) {
			ending, deadline = true, time.Now().Add(commandGrace)
		}
	}
	if s.exited && !ending && !s.status.Signaled() {
		outcome.Ended = s.awaitLeftovers(deadline)
	}
	s.sweep()
	switch failure := s.failure.Load(); {
	case failure != nil:
		return protocol.Refused(*failure)
	case outcome.TimedOut:
		outcome.ExitCode = protocol.ExitTimeout
	case s.status.Signaled():
		outcome.ExitCode = 128 + int(s.status.Signal())
	default:
		outcome.ExitCode = s.status.ExitStatus()
	}
	return outcome
}

func (s *Supervisor) reap() {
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
func (s *Supervisor) relay(a signals.Received) {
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
		onlyToHelper := a.Signal == unix.SIGHUP && session == os.Getpid()
		if group == unix.Getpgrp() && !onlyToHelper {
			return
		}
	}
	_ = unix.Kill(s.pid, a.Signal) // it has not been reaped, so the id is still its own
}

// mirrorStop stops the helper when the command stops, which is how a shell
// learns of it. A command cannot dodge its timeout that way, and SIGSTOP is
// left alone: whoever sends it will continue the command, not the helper.
func (s *Supervisor) mirrorStop(hasTimeout bool) {
	if s.stoppedBy == 0 {
		return
	}
	// A SIGSTOP in the foreground is a program's way to suspend itself, unless sbx may have sent it for a question.
	sentByOther := s.stoppedBy == unix.SIGSTOP && (s.interrupted != nil || !InForeground(0))
	if !s.asked && (hasTimeout || sentByOther) {
		return
	}
	signal := s.stoppedBy
	if signal != unix.SIGTTIN && signal != unix.SIGTTOU {
		signal = unix.SIGTSTP
	}
	s.stoppedBy, s.asked = 0, false
	s.queue.Stop(signal)
}

func (s *Supervisor) terminate() {
	s.tree.Signal(unix.SIGTERM)
	s.tree.Signal(unix.SIGCONT)
}

// sweep ends whatever is left: with a grace, unless the command has had its own.
func (s *Supervisor) sweep() {
	var deadline time.Time
	if s.exited && !s.tree.Empty() {
		s.terminate()
		deadline = time.Now().Add(leftoverGrace)
	}
	for ; !s.tree.Empty(); s.reap() {
		if !time.Now().Before(deadline) {
			s.tree.Kill()
		}
		s.queue.Next(time.Now().Add(killEvery))
	}
}

// InForeground reports whether this process's group has the terminal behind fd.
func InForeground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err == nil && int(int32(group)) == unix.Getpgrp()
}
