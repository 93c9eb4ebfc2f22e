//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/seccomp"
)

// Before Linux 5.19 a signal cancels a call even after the broker has received
// it. The kernel then sends it again, and it must not be done twice.
//
// One case can only be made rare. A caller that a signal has woken still has to take
// the listener's lock to withdraw its call. An answer that takes the lock first
// succeeds and is thrown away, and the restart looks just like a program that
// makes the same call again.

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
	// given are the numbers of those that were.
	given []int32
	// unwritten is what the caller's memory is still to get, by address.
	unwritten map[uint64][]byte
}

func (r *record) noteText(addr uint64, text string) {
	if r != nil {
		r.texts[addr] = text
	}
}

func (r *record) noteGiven(number int, err error) {
	if r != nil && err == nil {
		r.given = append(r.given, int32(number))
	}
}

// postpone keeps a write for the restart, so that the call can end with its
// result. It returns gone where there will be no restart.
func (r *record) postpone(addr uint64, data []byte, gone error) error {
	if r == nil {
		return gone
	}
	r.unwritten[addr] = slices.Clone(data)
	return nil
}

// keep leaves out sockets: making one anew has no effect, and handing it over
// has further steps. The second of a pair is kept, since the caller has the first.
func (r *record) keep(fd int, closeOnExec bool) {
	if st, err := fstat(fd); r != nil && err == nil && (kind(&st) != unix.S_IFSOCK || len(r.given) > 0) {
		r.fd, _ = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) // -1 has the call done anew
		r.closeOnExec = closeOnExec
	}
}

func (r *record) discard() {
	if r.fd >= 0 {
		_ = unix.Close(r.fd)
	}
	r.fd = -1
}

// replays holds the results that did not reach each thread. It can have several,
// since a handler's calls can be cancelled too.
type replays struct {
	mu sync.Mutex
	// busy has a channel for each thread that is being served, closed afterwards.
	busy map[uint32]chan struct{}
	lost map[uint32][]*record
}

// enter waits for the thread's cancelled call to end, since the kernel may have
// sent it again to another worker already.
func (r *replays) enter(tid uint32) (lost []*record) {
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
		r.busy, r.lost = map[uint32]chan struct{}{}, map[uint32][]*record{}
	}
	r.busy[tid], lost = make(chan struct{}), r.lost[tid]
	delete(r.lost, tid)
	return lost
}

func (r *replays) leave(tid uint32, lost []*record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(lost) > 0 {
		r.lost[tid] = lost
	}
	close(r.busy[tid])
	delete(r.busy, tid)
}

// expire drops a result once its thread has had the time to come for it. Its
// descriptor could keep the other end of a FIFO waiting for good.
func (r *replays) expire(old *record) {
	const looks = 4
	for left := looks; left > 0; left-- {
		time.Sleep(replayFor / looks)
		if status, _ := proc.Status(int(old.TID)); strings.EqualFold(status.Text("State"), "T") {
			left = looks + 1 // stopped, as by Ctrl-Z or a debugger
		}
	}
	lost := r.enter(old.TID)
	old.discard()
	r.leave(old.TID, slices.DeleteFunc(lost, func(each *record) bool { return each == old }))
}

// serveOnce is serve for such a kernel.
func (c *call) serveOnce(handle func() (int, error)) {
	lost := c.replays.enter(c.TID)
	defer func() { c.record = nil; c.replays.leave(c.TID, lost) }()
	if i := slices.IndexFunc(lost, c.repeats); i >= 0 {
		if c.replay(lost[i]) {
			lost = slices.Delete(lost, i, i+1)
		}
		return
	}
	r := &record{Request: c.Request, texts: map[uint64]string{}, unwritten: map[uint64][]byte{}, fd: -1}
	c.record = r
	r.value, r.err = handle()
	if delivered := c.answerAsleep(r.value, r.err); !delivered && (tookEffect(r.err) || r.fd >= 0) {
		lost = append(lost, r)
		go c.replays.expire(r)
	}
	if c.last != nil {
		c.last()
		c.last = nil
	}
}

// answerAsleep is answer for a result that must not be dropped: it waits until the
// caller sleeps or has withdrawn its call. That leaves only a signal which comes
// between the last look and the answer.
func (c *call) answerAsleep(value int, err error) bool {
	if !tookEffect(err) {
		return c.answer(value, err)
	}
	// The state in stat or status is too old by the time that it has been read.
	if fd, err := unix.Openat(c.procDir, strconv.Itoa(int(c.TID))+"/syscall", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
		running := func() bool {
			n, _ := unix.Pread(fd, c.buf[:len("running")], 0)
			return n > 0 && string(c.buf[:n]) == "running"
		}
		for running() && c.listener.Waiting(c.ID) {
			_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
	}
	return c.answer(value, err)
}

func tookEffect(err error) bool { return err == nil || err == unix.EINPROGRESS }

// serveHeld is serve for a kernel that drops answers. Holding the caller costs
// a round trip, so it is left out where a second try would do no harm.
func (c *call) serveHeld(handle func() (int, error)) {
	c.woken = false
	value, err := handle()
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
		if r.err == nil && r.Nr == unix.SYS_SOCKETPAIR {
			r.value, r.unwritten[r.Args[3]] = 0, bytesOf(&[2]int32{r.given[0], int32(r.value)})
		}
	}
	for addr, data := range r.unwritten {
		if err := c.write(addr, data); errors.Is(err, errGone) {
			return false
		} else if err != nil {
			r.err = err
		}
	}
	return c.answerAsleep(r.value, r.err)
}
