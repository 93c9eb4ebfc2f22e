//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/seccomp"
)

// Before Linux 5.19 a signal cancels a call even after the broker has received
// it. The kernel then sends it again, and it must not be done twice. One
// case is left: a signal that wakes the caller as the answer is being sent
// cancels the call although the send succeeds, and nothing tells the broker.

// replayFor is how long a result waits for its call. A handler is back sooner.
const replayFor = time.Second

// record is a call that was carried out, and what came of it.
type record struct {
	seccomp.Request
	texts map[uint64]string
	value int
	err   error
	// fd, unless negative, is a descriptor that could not be handed over.
	fd          int
	closeOnExec bool
}

func (r *record) noteText(addr uint64, text string) {
	if r != nil {
		r.texts[addr] = text
	}
}

// keep leaves out sockets: making one anew has no effect, and handing it over has further steps.
func (r *record) keep(fd int, closeOnExec bool) {
	if st, err := fstat(fd); r != nil && err == nil && kind(&st) != unix.S_IFSOCK {
		r.fd, _ = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) // -1 has the call done anew
		r.closeOnExec = closeOnExec
	}
}

func (r *record) discard() {
	if r.fd >= 0 {
		_ = unix.Close(r.fd)
	}
}

// replays holds each thread's result that did not reach it.
type replays struct {
	mu sync.Mutex
	// busy has a channel for each thread that is being served, closed afterwards.
	busy map[uint32]chan struct{}
	lost map[uint32]*record
}

// enter waits for the thread's cancelled call to end, since the kernel may have
// sent it again to another worker already.
func (r *replays) enter(tid uint32) (lost *record) {
	for {
		r.mu.Lock()
		earlier, busy := r.busy[tid]
		if !busy {
			break
		}
		r.mu.Unlock()
		<-earlier
	}
	defer r.mu.Unlock()
	if r.busy == nil {
		r.busy, r.lost = map[uint32]chan struct{}{}, map[uint32]*record{}
	}
	r.busy[tid], lost = make(chan struct{}), r.lost[tid]
	delete(r.lost, tid)
	return lost
}

func (r *replays) leave(tid uint32, lost *record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lost != nil {
		r.lost[tid] = lost
		// Its descriptor could keep the other end of a FIFO waiting for good.
		time.AfterFunc(replayFor, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.lost[tid] == lost {
				delete(r.lost, tid)
				lost.discard()
			}
		})
	}
	close(r.busy[tid])
	delete(r.busy, tid)
}

// serveOnce is serve for such a kernel.
func (c *call) serveOnce() {
	lost := c.replays.enter(c.TID)
	defer func() { c.record = nil; c.replays.leave(c.TID, lost) }()
	if lost != nil && c.repeats(lost) {
		if c.replay(lost) {
			lost = nil
		}
		return
	}
	c.record = &record{Request: c.Request, texts: map[uint64]string{}, fd: -1}
	value, err := c.handle()
	if delivered := c.answer(value, err); !delivered && (tookEffect(err) || c.record.fd >= 0) {
		if lost != nil {
			lost.discard()
		}
		lost, c.record.value, c.record.err = c.record, value, err
	}
	if c.last != nil {
		c.last()
		c.last = nil
	}
}

func tookEffect(err error) bool { return err == nil || err == unix.EINPROGRESS }

// serveHeld is serve for a kernel that drops answers. Holding the caller costs
// a round trip, so it is left out where a second try would do no harm.
func (c *call) serveHeld() {
	c.woken = false
	value, err := c.handle()
	name := seccomp.Native().Name(c.Nr)
	repeatable := strings.Contains(name, "chmod") || strings.Contains(name, "chown") || strings.Contains(name, "utime")
	if tookEffect(err) && !c.woken && !repeatable {
		c.listener.Hold(c.ID, c.bait)
	}
	c.answer(value, err)
}

func (c *call) repeats(r *record) bool {
	if c.Nr != r.Nr || c.IP != r.IP || c.Args != r.Args {
		return false
	}
	for addr, text := range r.texts {
		if now, err := c.string(addr, unix.PathMax); err != nil || now != text {
			return false
		}
	}
	return true
}

// replay reports whether the result has now arrived.
func (c *call) replay(r *record) bool {
	if r.fd >= 0 {
		if r.value, r.err = c.give(r.fd, r.closeOnExec); errors.Is(r.err, errGone) {
			return false
		}
		r.discard()
		r.fd = -1
	}
	return c.answer(r.value, r.err)
}
