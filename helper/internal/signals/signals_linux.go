//go:build linux && (amd64 || arm64)

package signals

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// os/signal does not say who sent a signal, so Ctrl-C would reach the command
// twice. A handler in assembly writes the head of each siginfo to a pipe.
// See si_code in sigaction(2).

const (
	headSize   = 16
	fromKernel = 0x80 // SI_KERNEL
	ignored    = 1    // SIG_IGN
)

// pipeEnd is where the handler writes. A signal handler has no other way to be told.
var pipeEnd int64

func handlerAddress() uintptr

// action is the kernel's struct sigaction.
type action struct{ handler, flags, restorer, mask uintptr }

func setAction(signal unix.Signal, next, previous *action) {
	// It fails only for a signal that does not exist.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), 8, 0, 0)
}

// Queue holds signals until they are asked for. A process can have one.
type Queue struct {
	pipe     int
	previous map[unix.Signal]*action
}

// Open starts to receive SIGCHLD and the given signals. One that this process
// ignores stays ignored, as it will be for the command. Of those that were ignored when
// sbx started, the Go runtime leaves only SIGHUP, SIGINT and the job control signals so.
func Open(signals ...unix.Signal) (*Queue, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, fmt.Errorf("make a pipe for signals: %w", err)
	}
	pipeEnd = int64(pipe[1])
	in := &Queue{pipe: pipe[0], previous: make(map[unix.Signal]*action, len(signals)+1)}
	// Go's own action has the flags, stack and return path that its threads need.
	var ours action
	setAction(unix.SIGURG, nil, &ours)
	ours.handler = handlerAddress()
	for _, signal := range append(signals, unix.SIGCHLD) {
		previous := new(action)
		if setAction(signal, &ours, previous); previous.handler == ignored {
			setAction(signal, previous, nil)
		}
		in.previous[signal] = previous
	}
	return in, nil
}

// Next waits for a signal, until the deadline if that is not zero.
func (in *Queue) Next(deadline time.Time) (Received, bool) {
	for {
		var wait *unix.Timespec
		if !deadline.IsZero() {
			left := time.Until(deadline)
			if left <= 0 {
				return Received{}, false
			}
			wait = new(unix.NsecToTimespec(int64(left)))
		}
		_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(in.pipe), Events: unix.POLLIN}}, wait, nil) // the read tells
		var head [headSize]byte
		if n, _ := unix.Read(in.pipe, head[:]); n == headSize {
			order := binary.NativeEndian
			return Received{unix.Signal(order.Uint32(head[:])), order.Uint32(head[8:]) == fromKernel}, true
		}
	}
}

// Stop stops this process with a stop signal, and returns once it is continued.
func (in *Queue) Stop(signal unix.Signal) {
	runtime.LockOSThread() // so that the signal is taken before the action is put back
	defer runtime.UnlockOSThread()
	var ours action
	setAction(signal, &action{}, &ours)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal)
	setAction(signal, &ours, nil)
}

// Close gives the signals their earlier actions back.
func (in *Queue) Close() {
	for signal, previous := range in.previous {
		setAction(signal, previous, nil)
	}
}
