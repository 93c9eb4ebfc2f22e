//go:build linux && (amd64 || arm64)

package spawn

import (
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The child shares this process's memory until it execs, and runs beside it. It
// cannot run Go, so a loop in assembly makes a list of system calls for it. See
// CLONE_VM and CLONE_CHILD_CLEARTID in clone(2).

// step is one system call of the child. The assembly knows the layout by go_asm.h.
type step struct {
	trap uintptr
	args [6]uintptr
	// The child exits on an error other than tolerated, and if want is not 0, on any other result.
	tolerated, want uintptr
	// result is the kernel's, with an errno negated.
	result uintptr
	stage  Stage
}

// notRun is the result of a step that the child has not come to.
const notRun = 1 << 62

// again is the result EAGAIN.
const again = ^uintptr(unix.EAGAIN) + 1

// maxSteps is room for all of them: the list must not move once the child runs.
const maxSteps = lastSignal + 32

func (st *step) tolerate(errno unix.Errno) { st.tolerated = -uintptr(errno) }

type script struct {
	steps  []step
	pinner runtime.Pinner
	// gate is 0 until the child may go past its pause, and running until it has exec'd or exited.
	gate, running atomic.Uint32
	mask          uint64
}

func (s *script) add(stage Stage, trap uintptr, args ...uintptr) *step {
	s.steps = s.steps[:len(s.steps)+1]
	st := &s.steps[len(s.steps)-1]
	*st = step{stage: stage, trap: trap, result: notRun}
	copy(st.args[:], args)
	return st
}

func (s *script) find(stage Stage) *step {
	return &s.steps[slices.IndexFunc(s.steps, func(st step) bool { return st.stage == stage })]
}

// address keeps v in place for as long as the script holds it as a number.
func address[T any](s *script, v *T) uintptr {
	s.pinner.Pin(v)
	return uintptr(unsafe.Pointer(v))
}

const (
	futexWait, futexWake = 0, 1
	maskSize             = 8
	lastSignal           = 64
	ignored              = 1 // SIG_IGN
)

func (s *script) addPause() {
	s.add("wait for the helper", unix.SYS_FUTEX, address(s, &s.gate), futexWait, 0).tolerate(unix.EAGAIN)
	// Were it woken early, this wait would block again, and its result end the child.
	s.add("wait for the helper", unix.SYS_FUTEX, address(s, &s.gate), futexWait, 0).want = again
}

func (s *script) addExit() { s.add("exit", unix.SYS_EXIT_GROUP, 127) }

// addSignalResets takes this process's handlers off the child, which starts with
// every signal blocked. One that this process ignores stays ignored, as across any
// execve(2).
//
// That is not every signal that sbx was started with ignored. Before main, the Go
// runtime puts its handler on all but SIGHUP, SIGINT, SIGCONT, SIGTSTP, SIGTTIN and
// SIGTTOU, and the command gets the default action for the rest, such as SIGPIPE,
// SIGQUIT and SIGTERM. The earlier actions survive only in runtime.fwdSig, which the
// linker keeps from both go:linkname and assembly.
func (s *script) addSignalResets() {
	type action struct{ handler, _, _, _ uintptr }
	byDefault := address(s, new(action))
	for signal := uintptr(1); signal <= lastSignal; signal++ {
		var now action
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, 0, uintptr(unsafe.Pointer(&now)), maskSize, 0, 0)
		if now.handler > ignored {
			s.add("reset a signal", unix.SYS_RT_SIGACTION, signal, byDefault, 0, maskSize)
		}
	}
}

func (s *script) addUnblock() {
	s.add(unblocking, unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, address(s, &s.mask), 0, maskSize)
}

func setMask(next, previous *uint64) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), maskSize, 0, 0)
}

// begin starts the child. The calling goroutine must be locked to its thread.
// exitSignal is what this process gets when the child exits.
func (s *script) begin(exitSignal unix.Signal) (int, error) {
	s.addExit()
	s.running.Store(1)
	// With CLONE_FILES, the listener that the child makes is this process's too.
	flags := unix.CLONE_VM | unix.CLONE_FILES | unix.CLONE_CHILD_CLEARTID | uintptr(exitSignal)
	steps, running := address(s, &s.steps[0]), address(s, &s.running)
	setMask(new(^uint64(0)), &s.mask)
	pid := clone(flags, running, steps)
	setMask(&s.mask, nil)
	if pid < 0 {
		return 0, &Error{"fork", unix.Errno(-pid)}
	}
	return pid, nil
}

// clone returns in the parent alone. The child never touches the stack.
func clone(flags, running, steps uintptr) (pid int)

// finish lets the child go on, and returns why it exited if it did not exec.
func (s *script) finish() error {
	s.gate.Store(1)
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.gate)), futexWake, 1)
	for s.running.Load() != 0 {
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.running)), futexWait, 1, 0, 0, 0)
	}
	for _, st := range s.steps {
		switch errno := -st.result; {
		case st.result == notRun && (st.stage == Executing || st.stage == unblocking):
			return nil // a signal that was waiting may have ended it, as it would the command
		case st.result == notRun:
			return &Error{st.stage, unix.EINTR}
		case errno != 0 && errno < 4096 && st.result != st.tolerated && st.result != st.want:
			return &Error{st.stage, unix.Errno(errno)}
		}
	}
	return nil
}
