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

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/seccomp"
)

// Before Linux 5.19 a signal cancels a call even after the broker has received
// it: see "Interaction with SA_RESTART" in seccomp_unotify(2). The kernel then sends
// it again, and it must not be done twice, so the broker replays the first result.
// What still differs from a later kernel:
//
//   - A result is kept for replayFor, and for as long as its caller is stopped. After
//     a slower signal handler the call is done twice.
//   - A handler without SA_RESTART makes the call fail with EINTR, although it may
//     have taken effect.
//   - A cancelled open of a FIFO still counts as one end for about 10 ms.
//   - The handler for the SIGXFSZ of truncate, or the SIGPIPE of a watched send, runs
//     a moment after the call has returned.
//
// One case can only be made rare. A caller that a signal has woken still has to take
// the listener's lock to withdraw its call. An answer that takes the lock first
// succeeds and is thrown away, and the restart looks just like a program that
// makes the same call again. mkdir then fails with EEXIST and unlink with ENOENT, an
// exchange is undone, a watched message goes out twice, or a descriptor leaks, which
// keeps its file from being run until the program ends. The second try is judged like
// the first, so no guarantee is affected. answerAsleep keeps this to between 2 and 15
// of 100,000 calls while a second thread signals nonstop (TestCancelledCallsAreReplayed,
// on 2 CPUs).

// replayFor is how long a result waits for its call. A handler is back sooner.
const replayFor = time.Second

// record is a call that was carried out, and what came of it.
type record struct {
	request    seccomp.Request
	transcript *caller.Transcript
	value      int
	err        error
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
		if status, _ := proc.Status(int(old.request.TID)); strings.EqualFold(status.Text("State"), "T") {
			left = looks + 1 // stopped, as by Ctrl-Z or a debugger
		}
	}
	lost := r.enter(old.request.TID)
	old.transcript.CloseFD()
	r.leave(old.request.TID, slices.DeleteFunc(lost, func(each *record) bool { return each == old }))
}

// serveOnce answers with the result of handle, or with that of the cancelled call
// which this one repeats.
func (r *replier) serveOnce(handle func() (int, error)) {
	lost := r.replays.enter(r.caller.TID)
	defer func() { r.caller.Transcript = nil; r.replays.leave(r.caller.TID, lost) }()
	if i := slices.IndexFunc(lost, r.repeats); i >= 0 {
		if r.replay(lost[i]) {
			lost = slices.Delete(lost, i, i+1)
		}
		return
	}
	rec := &record{request: r.caller.Request, transcript: caller.NewTranscript()}
	r.caller.Transcript = rec.transcript
	rec.value, rec.err = handle()
	worthSaving := tookEffect(rec.err) || rec.transcript.FD >= 0
	if delivered := r.answerAsleep(rec.value, rec.err); !delivered && worthSaving {
		lost = append(lost, rec)
		go r.replays.expire(rec)
	}
	if r.afterAnswer != nil {
		r.afterAnswer()
		r.afterAnswer = nil
	}
}

// answerAsleep is answer for a result that must not be dropped: it waits until the
// caller sleeps or has withdrawn its call. That leaves only a signal which comes
// between the last look and the answer.
func (r *replier) answerAsleep(value int, err error) bool {
	if !tookEffect(err) {
		return r.answer(value, err)
	}
	// The state in stat or status is too old by the time that it has been read.
	name := strconv.Itoa(int(r.caller.TID)) + "/syscall" // proc_pid_syscall(5)
	if fd, err := unix.Openat(r.caller.Proc.Dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
		running := func() bool {
			var state [len("running")]byte
			n, _ := unix.Pread(fd, state[:], 0)
			return n > 0 && string(state[:n]) == "running"
		}
		for running() && r.listener.Waiting(r.caller.ID) {
			_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
	}
	return r.answer(value, err)
}

func tookEffect(err error) bool { return err == nil || err == unix.EINPROGRESS }

// serveKillable answers with the result of handle, on a kernel from 5.19 on that may
// lack commit cce436aafc2a (October 2025 in 6.12). There a signal can still make the
// kernel drop an answer and repeat the call, unless the caller has woken since the
// call was received. Waking it costs a round trip, so that is left out where a second
// try would do no harm. This has not been run on a kernel that has the fault.
func (r *replier) serveKillable(handle func() (int, error), repeat repeatability) {
	value, err := handle()
	if tookEffect(err) && !r.caller.Woken && repeat == once {
		r.listener.WaitKillable(r.caller.ID, r.dummyFD)
	}
	r.answer(value, err)
}

// repeats reports whether the call is the restart of a recorded one.
func (r *replier) repeats(rec *record) bool {
	if r.caller.Nr != rec.request.Nr || r.caller.IP != rec.request.IP || r.caller.Args != rec.request.Args {
		return false
	}
	for addr, text := range rec.transcript.Strings {
		if now, err := r.caller.ReadString(addr, unix.PathMax); err != nil || now != text {
			return false
		}
	}
	return true
}

// replay reports whether the result has now arrived.
func (r *replier) replay(rec *record) bool {
	tr := rec.transcript
	if tr.FD >= 0 {
		if rec.value, rec.err = r.caller.AddFD(tr.FD, tr.CloseOnExec); errors.Is(rec.err, caller.ErrGone) {
			return false
		}
		tr.CloseFD()
		if rec.err == nil && rec.request.Nr == unix.SYS_SOCKETPAIR {
			rec.value, tr.Unwritten[rec.request.Args[3]] = 0, caller.BytesOf(&[2]int32{tr.Added[0], int32(rec.value)})
		}
	}
	for addr, data := range tr.Unwritten {
		if err := r.caller.Write(addr, data); errors.Is(err, caller.ErrGone) {
			return false
		} else if err != nil {
			rec.err = err
		}
	}
	return r.answerAsleep(rec.value, rec.err)
}

// raise sends the calling thread a signal that the kernel would have sent. It
// must not cancel the call, which would fail with EINTR or raise it again.
func (r *replier) raise(signal unix.Signal) {
	if r.kernel.MayLoseReply && !r.kernel.NoWaitKillable {
		r.listener.WaitKillable(r.caller.ID, r.dummyFD)
	}
	pid, err := r.caller.PID()
	if err != nil || r.caller.StillWaiting() != nil {
		return
	}
	send := func() { _ = unix.Tgkill(pid, int(r.caller.TID), signal) }
	if r.kernel.NoWaitKillable && r.caller.HasSignal("SigCgt", signal) && !r.caller.HasSignal("SigBlk", signal) {
		r.afterAnswer = send
	} else {
		send()
	}
}
