//go:build linux && (amd64 || arm64)

package broker

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/seccomp"
)

// Nothing here affects a result, only speed: without it, unpacking 3,000 files takes
// 428 ms of CPU time and not 300. The numbers were tuned on 2 CPUs.

const (
	// busyAfter is the number of calls from which tuning for throughput pays.
	busyAfter = 64
	tuneEvery = 8 * time.Millisecond
	// A burst is burstAfter calls to one worker, each within burstGap of the last.
	burstAfter = 16
	burstGap   = 500 * time.Microsecond
	// fewCPUs is the most on which waking a worker on each, for every call, is cheap.
	fewCPUs = maxIdleWorkers
	restFor = 2 * time.Millisecond
)

// load describes the calls that all workers have received.
type load struct {
	// streak counts the latest calls that all came from the thread lastTID.
	calls, streak atomic.Int64
	lastTID       atomic.Uint32
	// cpuPins says which CPUs have a worker pinned to them.
	cpuPins [fewCPUs]atomic.Bool
}

func (l *load) busy() bool { return l.calls.Load() > busyAfter }

// oneCaller reports whether a single thread has made all recent calls.
func (l *load) oneCaller() bool { return l.streak.Load() > busyAfter }

func (l *load) everyCPUPinned() bool {
	return runtime.NumCPU() <= fewCPUs && l.cpuPins[runtime.NumCPU()-1].Load()
}

func (l *load) count(tid uint32) {
	if l.calls.Add(1) == busyAfter {
		// With no idle P, the Go runtime's sysmon takes each one away from a
		// worker in the kernel, at the cost of several wake-ups a call.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + maxIdleWorkers)
	}
	if l.lastTID.Swap(tid) != tid {
		l.streak.Store(0)
	}
	l.streak.Add(1)
}

// tuner adapts how one worker waits, and where it runs, to the load.
type tuner struct {
	listener   seccomp.Listener
	kernel     *Kernel
	load       *load
	trapsReads bool
	// cpuPin is set while the worker is pinned to one CPU.
	cpuPin *atomic.Bool
	// received is when the last call came, and burst counts those just before it.
	received, tuned time.Time
	burst           int
}

// receive waits for a call. It keeps the goroutine's P only in a burst, where
// getting one for each call costs more.
func (t *tuner) receive(next *caller.Thread) error {
	if t.tuned.IsZero() {
		t.tuned = time.Now()
	}
	inBurst := t.burst >= burstAfter
	// Trapped reads are many, but come in runs too short for a burst.
	hot := inBurst || t.trapsReads
	if hot && t.received.Sub(t.tuned) > tuneEvery && t.load.busy() {
		t.tuned = t.received
		t.tune()
	}
	err := next.Receive(inBurst)
	last := t.received
	if t.received, t.burst = time.Now(), t.burst+1; t.received.Sub(last) > burstGap {
		t.burst = 0
	}
	return err
}

// tune is what a busy worker does from time to time.
func (t *tuner) tune() {
	// sysmon takes the P from a goroutine that has not yielded for 10 ms, at every
	// look, and then looks every 20 µs.
	runtime.Gosched()
	// Waking in place moves a worker to its caller's CPU and the caller to the
	// worker's, so several callers end up sharing one. They do better with a
	// worker pinned to each CPU, and with the scheduler left to place them.
	several := !t.load.oneCaller() && runtime.NumCPU() <= fewCPUs
	if !several {
		t.unpin()
	} else if !t.pinned() {
		t.pin()
	}
	if t.kernel.WakesInPlace {
		t.listener.WakeInPlace(!several)
	}
}

func (t *tuner) pinned() bool { return t.cpuPin != nil }

// pin confines the thread to a CPU that has no worker yet: see sched_setaffinity(2).
func (t *tuner) pin() {
	var all, one unix.CPUSet
	if unix.SchedGetaffinity(unix.Getpid(), &all) != nil {
		return
	}
	for cpu, i := 0, 0; i < min(all.Count(), fewCPUs); cpu++ {
		if !all.IsSet(cpu) {
			continue
		}
		if t.load.cpuPins[i].CompareAndSwap(false, true) {
			t.cpuPin = &t.load.cpuPins[i]
			one.Set(cpu)
			_ = unix.SchedSetaffinity(0, &one)
			return
		}
		i++
	}
}

func (t *tuner) unpin() {
	var all unix.CPUSet
	if t.pinned() && unix.SchedGetaffinity(unix.Getpid(), &all) == nil {
		_ = unix.SchedSetaffinity(0, &all)
		t.cpuPin.Store(false)
		t.cpuPin = nil
	}
}

// rest keeps a surplus worker from listening, since the kernel wakes every listening
// thread for each call. While a single caller keeps one of them busy, or each CPU has
// its own, the others only check from time to time that calls are still received.
func (t *tuner) rest(p *pool) {
	surplus := func() bool { return t.load.oneCaller() || (!t.pinned() && t.load.everyCPUPinned()) }
	if p.idle.Load() <= 0 || !surplus() {
		return
	}
	p.resting.Add(1)
	for seen := int64(0); seen != t.load.calls.Load() && surplus(); {
		seen = t.load.calls.Load()
		// Any other sleep has Go's scheduler wake several threads each time.
		_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&unix.Timespec{Nsec: int64(restFor)})), 0, 0)
	}
	p.resting.Add(-1)
}
