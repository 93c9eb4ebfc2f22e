//go:build linux && (amd64 || arm64)

package caller

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/seccomp"
)

// ErrGone ends a call whose caller has died or been interrupted, before any act.
var ErrGone = errors.New("the caller is gone")

// Proc is this process's access to proc(5).
type Proc struct {
	// Dir is /proc, and OwnFDs is /proc/self/fd.
	Dir, OwnFDs int
	// Ceiling is the first descriptor number that the broker leaves unused.
	Ceiling int

	turns chan struct{}
}

// OpenProc opens /proc, for as long as this process lives.
func OpenProc() (p Proc, err error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	if p.Dir, err = unix.Open("/proc", flags, 0); err == nil {
		p.OwnFDs, err = unix.Openat(p.Dir, "self/fd", flags, 0)
	}
	if err != nil {
		return Proc{}, fmt.Errorf("open /proc: %w: sbx needs /proc mounted", err)
	}
	p.Ceiling = descriptorCeiling()
	p.turns = newTurns(p.Ceiling)
	return p, nil
}

// Thread is the caller of the call that was received last. One goroutine reuses
// it for call after call, which saves allocating.
type Thread struct {
	seccomp.Request
	Proc Proc
	// Transcript, if set, records what passes between the broker and the caller.
	Transcript *Transcript
	// Woken says that the caller has been woken in this call, to take a descriptor.
	Woken bool
	// CachedStatus is what Status has read in this call, or empty.
	CachedStatus proc.Fields

	listener     seccomp.Listener
	threadPidfds bool
	hasTurn      bool
	// held are the broker's descriptors that end with this call.
	held []int
	// pidfd is that of the thread pidfdOf, if that is not 0. It serves later calls too.
	pidfd   int
	pidfdOf uint32
	buf     [unix.PathMax]byte
}

// New returns a Thread for the calls that arrive at listener. threadPidfds says
// whether pidfd_open(2) knows PIDFD_THREAD.
func New(listener seccomp.Listener, p Proc, threadPidfds bool) *Thread {
	return &Thread{Proc: p, listener: listener, threadPidfds: threadPidfds}
}

// Close closes what the Thread keeps from one call to the next.
func (t *Thread) Close() { t.closePidfd() }

// Receive waits for the next call. soon says that it is expected at once: see
// [seccomp.Listener.Await].
func (t *Thread) Receive(soon bool) error {
	t.Woken, t.CachedStatus = false, ""
	if soon {
		return t.listener.Receive(&t.Request)
	}
	return t.listener.Await(&t.Request)
}

// StillWaiting returns ErrGone unless the caller still waits for this call. It has
// to come after all that is read by thread id, and before any act.
func (t *Thread) StillWaiting() error {
	if !t.listener.Waiting(t.ID) {
		return ErrGone
	}
	return nil
}
