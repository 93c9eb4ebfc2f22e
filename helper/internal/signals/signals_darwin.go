package signals

import (
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Queue holds signals until they are asked for. A process can have one.
type Queue struct{ signals chan os.Signal }

// Open starts to receive SIGCHLD and the given signals. One that Go knows this
// process was told to ignore stays ignored, as it will be for the command.
func Open(signals ...unix.Signal) (*Queue, error) {
	in := &Queue{make(chan os.Signal, 256)}
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(in.signals, s)
		}
	}
	signal.Notify(in.signals, unix.SIGCHLD)
	return in, nil
}

// Next waits for a signal, until the deadline if that is not zero.
func (in *Queue) Next(deadline time.Time) (Received, bool) {
	var expired <-chan time.Time
	if !deadline.IsZero() {
		if !time.Now().Before(deadline) {
			return Received{}, false
		}
		expired = time.After(time.Until(deadline))
	}
	select {
	case s := <-in.signals:
		return Received{s.(unix.Signal), fromTerminal(s.(unix.Signal))}, true
	case <-expired:
		return Received{}, false
	}
}

// fromTerminal has to guess, since os/signal does not name the sender: a signal
// that a terminal sends to its foreground group is taken for one while this
// process is in that group.
func fromTerminal(s unix.Signal) bool {
	if !slices.Contains([]unix.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH}, s) {
		return false
	}
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(tty)
	group, err := unix.IoctlGetInt(tty, unix.TIOCGPGRP)
	return err == nil && int(int32(group)) == unix.Getpgrp()
}

// Stop stops this process until it is continued. Go cannot give a signal that
// it has caught its default action back, so it is always SIGSTOP.
func (*Queue) Stop(unix.Signal) { _ = unix.Kill(os.Getpid(), unix.SIGSTOP) }

// Close gives the signals their earlier actions back.
func (in *Queue) Close() { signal.Stop(in.signals) }
