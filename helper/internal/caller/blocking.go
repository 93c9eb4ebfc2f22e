//go:build linux && (amd64 || arm64)

package caller

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

const (
	// watchEvery is how late a signal can reach a caller that is blocked in the broker.
	watchEvery = 10 * time.Millisecond
	// errRestart is the kernel's ERESTARTSYS. On the way to a signal handler it
	// becomes a restart or EINTR, as the handler asked.
	errRestart = unix.Errno(512)
)

// Blocking makes a system call that may wait for as long as the command likes.
// The caller cannot be interrupted once the broker has its call, so the broker
// watches for its signals and its death (SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV in
// seccomp(2)). They come about 20 ms late. One that is sent to the whole process waits
// for the call to end if the kernel picks this thread, it is not the first, and
// another thread could have taken the signal too.
//
// Go's signal handlers restart a call, and the kernel then reads its arguments
// anew: spoil has to make them invalid.
func (t *Thread) Blocking(syscall func() (uintptr, unix.Errno), spoil func()) (int, error) {
	var (
		mu          sync.Mutex
		done, ended bool
		seen        uint64
		timer       *time.Timer
	)
	t.EndTurn()
	id, tid, worker := t.ID, int(t.TID), unix.Gettid()
	mu.Lock()
	timer = time.AfterFunc(watchEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if done {
			return
		}
		// A signal that stays pending is one that no other thread will take.
		pending := pendingSignals(tid)
		if ended = ended || pending&seen != 0 || !t.listener.Waiting(id); ended {
			spoil()
			_ = unix.Tgkill(unix.Getpid(), worker, unix.SIGURG)
		}
		seen = pending
		timer.Reset(watchEvery)
	})
	mu.Unlock()
	for {
		result, errno := syscall()
		mu.Lock()
		done = errno != unix.EINTR || ended
		mu.Unlock()
		if !done {
			continue
		}
		timer.Stop()
		switch {
		case errno == 0:
			return int(result), nil
		case ended:
			return -1, errRestart
		}
		return -1, errno
	}
}

// pendingSignals returns those that the thread is due to handle. It names none that
// the kernel may have meant for another, or errRestart would reach the program.
func pendingSignals(tid int) uint64 {
	status, _ := proc.Status(tid)
	pid, open := status.Int("Tgid"), ^status.Bits("SigBlk", 16)
	shared := status.Bits("ShdPnd", 16) & open
	// The kernel offers a signal for the whole process to its first thread first.
	if pid != tid && shared != 0 {
		shared = untaken(shared, pid, tid)
	}
	pending := status.Bits("SigPnd", 16)&open | shared
	if status.Int("Threads") > 1 && status.Int("TracerPid") == 0 && isStopping(pid, tid) {
		pending |= 1 << (unix.SIGSTOP - 1)
	}
	return pending
}

// untaken returns those of a process's signals that no thread but tid can take.
func untaken(signals uint64, pid, tid int) uint64 {
	for _, thread := range proc.Threads(pid) {
		if thread == tid || signals == 0 {
			continue
		}
		if its, _ := proc.Status(thread); its.Text("State") != "Z" {
			signals &= its.Bits("SigBlk", 16)
		}
	}
	// A thread that has taken one meanwhile blocks it while its handler runs.
	status, _ := proc.Status(tid)
	return signals & status.Bits("ShdPnd", 16)
}

// isStopping reports whether another thread has stopped. No signal is pending then,
// but the parent does not hear of the stop until tid has followed.
func isStopping(pid, tid int) bool {
	others := []int{pid} // thousands may be waiting, so only the first looks at them all
	if pid == tid {
		others = proc.Threads(pid)
	}
	for _, thread := range others {
		// One that waits for the broker says nothing.
		if its, _ := proc.Status(thread); thread != tid && its.Text("State") != "D" {
			return its.Text("State") == "T"
		}
	}
	return false
}

// WhileWaiting returns a context that ends when the caller stops waiting.
func (t *Thread) WhileWaiting() (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	go func(id uint64) {
		defer cancel()
		for tick := time.Tick(10 * watchEvery); t.listener.Waiting(id); {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
		}
	}(t.ID)
	return ctx, cancel
}
