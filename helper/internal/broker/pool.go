//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxWorkers bounds the calls that can block at once, on FIFOs or full
	// sockets. Further calls wait their turn.
	maxWorkers = 2048
	// spareWorkers is how many idle threads are kept.
	spareWorkers = 4
	// busyAfter is the number of calls from which tuning for throughput pays.
	busyAfter = 64
	tuneEvery = 8 * time.Millisecond
	// A rush is rushAfter calls to one worker, each within rushGap of the last.
	rushAfter = 16
	rushGap   = 500 * time.Microsecond
	// fewCPUs is the most on which waking a worker on each, for every call, is cheap.
	fewCPUs = spareWorkers
	restFor = 2 * time.Millisecond
)

// pool counts the threads that answer calls.
type pool struct {
	workers, idle, resting atomic.Int32
	// streak counts the latest calls that all came from caller.
	calls, streak atomic.Int64
	caller        atomic.Uint32
	// seats says which processors have a worker kept to them.
	seats [fewCPUs]atomic.Bool
}

func (p *pool) busy() bool { return p.calls.Load() > busyAfter }

func (b *Broker) addWorker() {
	b.idle.Add(1)
	b.workers.Add(1)
	go func() {
		defer b.workers.Add(-1)
		if err := b.work(); err != nil {
			b.Failed(err)
		}
	}()
}

// enlist gives the goroutine a thread of its own, with the command's
// capabilities. The thread ends with the goroutine.
func (c *call) enlist() error {
	runtime.LockOSThread()
	return c.applyCapabilities()
}

func (c *call) applyCapabilities() error {
	own := *c.Capabilities
	own.Data[0].Effective &^= c.lacks
	if err := own.Apply(); err != nil {
		return fmt.Errorf("drop the broker's capabilities: %w", err)
	}
	return nil
}

// matchCaller does without the capabilities that the caller has given up for
// good. Those that it can take up again are needed to look into it.
func (c *call) matchCaller() error {
	kept := c.Capabilities.Data[0].Permitted
	if kept == 0 {
		return nil
	}
	var its [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(c.TID)}, &its[0]) // if it is gone, it has none
	if lacks := kept &^ its[0].Permitted; lacks != c.lacks {
		c.lacks = lacks
		return c.applyCapabilities()
	}
	return nil
}

func (b *Broker) work() (err error) {
	c := &call{Broker: b, diag: -1}
	if err := c.enlist(); err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the broker panicked: %v", cause)
		}
	}()
	defer c.closeDiag()
	defer c.forget()
	defer c.leaveSeat()
	for tuned := time.Now(); ; {
		// Trapped reads are many, but come in bursts too short for a rush.
		if (c.rush >= rushAfter || c.Floor.TrapReads) && c.began.Sub(tuned) > tuneEvery && c.busy() {
			tuned = c.began
			c.tune()
		}
		switch err := c.receive(); {
		case errors.Is(err, unix.ENOENT) && b.listener.Orphaned():
			return nil
		case errors.Is(err, unix.ENOENT):
			continue
		case err != nil:
			return fmt.Errorf("receive a system call: %w", err)
		}
		b.received(c.TID)
		if err := c.matchCaller(); err != nil {
			return err
		}
		c.serve()
		if !c.finished() {
			return nil
		}
	}
}

// receive keeps Go's processor only in a rush, where taking one for each call costs more.
func (c *call) receive() (err error) {
	if c.rush >= rushAfter {
		err = c.listener.Receive(&c.Request)
	} else {
		err = c.listener.Await(&c.Request)
	}
	last := c.began
	if c.began, c.rush = time.Now(), c.rush+1; c.began.Sub(last) > rushGap {
		c.rush = 0
	}
	return err
}

// tune is what a busy worker does from time to time. All of it only affects speed.
func (c *call) tune() {
	// Go's monitor takes the processor from a goroutine that has not yielded for
	// 10 ms, at every look, and then looks every 20 µs.
	runtime.Gosched()
	// Waking in place moves a worker to its caller's processor and the caller to
	// the worker's, so several callers end up sharing one. They do better with a
	// worker kept to each processor, and with the scheduler left to place them.
	several := c.streak.Load() <= busyAfter && runtime.NumCPU() <= fewCPUs
	if !several {
		c.leaveSeat()
	} else if c.seat == nil {
		c.takeSeat()
	}
	if c.Kernel.WakesInPlace {
		c.listener.WakeInPlace(!several)
	}
}

func (c *call) takeSeat() {
	var all, one unix.CPUSet
	if unix.SchedGetaffinity(unix.Getpid(), &all) != nil {
		return
	}
	for cpu, seat := 0, 0; seat < min(all.Count(), fewCPUs); cpu++ {
		if !all.IsSet(cpu) {
			continue
		}
		if c.seats[seat].CompareAndSwap(false, true) {
			c.seat = &c.seats[seat]
			one.Set(cpu)
			_ = unix.SchedSetaffinity(0, &one)
			return
		}
		seat++
	}
}

func (c *call) leaveSeat() {
	var all unix.CPUSet
	if c.seat != nil && unix.SchedGetaffinity(unix.Getpid(), &all) == nil {
		_ = unix.SchedSetaffinity(0, &all)
		c.seat.Store(false)
		c.seat = nil
	}
}

// received makes sure that another thread is listening: a call that waits to be
// received can be interrupted by a signal, and this one may block.
func (b *Broker) received(tid uint32) {
	if b.calls.Add(1) == busyAfter {
		// With no idle processor, Go's monitor takes each one away from a
		// worker in the kernel, at the cost of several wake-ups a call.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareWorkers)
	}
	if b.caller.Swap(tid) != tid {
		b.streak.Store(0)
	}
	b.streak.Add(1)
	if b.idle.Add(-1) == 0 && b.resting.Load() == 0 && b.workers.Load() < maxWorkers {
		b.addWorker()
	}
}

// finished reports whether the worker is still needed.
func (c *call) finished() bool {
	b := c.Broker
	if b.idle.Load()+b.resting.Load() >= spareWorkers && c.seat == nil {
		return false
	}
	// The kernel wakes every listening thread for each call. While a single caller
	// keeps one of them busy, or each processor has its own, the others only look
	// in from time to time.
	spare := func() bool {
		return b.streak.Load() > busyAfter || c.seat == nil && runtime.NumCPU() <= fewCPUs && b.seats[runtime.NumCPU()-1].Load()
	}
	if b.idle.Load() > 0 && spare() {
		b.resting.Add(1)
		for seen := int64(0); seen != b.calls.Load() && spare(); {
			seen = b.calls.Load()
			// Any other sleep has Go's scheduler wake several threads each time.
			_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&unix.Timespec{Nsec: int64(restFor)})), 0, 0)
		}
		b.resting.Add(-1)
	}
	b.idle.Add(1)
	return true
}
