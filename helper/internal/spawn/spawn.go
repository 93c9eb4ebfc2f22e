//go:build linux && (amd64 || arm64)

package spawn

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/seccomp"
)

// Command is a program to start.
type Command struct {
	Path      string
	Args, Env []string
	Bounds
	// Jail, if set, confines it.
	Jail *Jail
}

// Bounds are the limits that the kernel keeps. Each is optional.
type Bounds struct {
	// Limits are resource limits, by RLIMIT number.
	Limits map[int]unix.Rlimit
	// CPUs are the ones that it starts on.
	CPUs *unix.CPUSet
	// Cgroup is the cgroup.procs of a cgroup to join.
	Cgroup *os.File
}

// Jail is what the child puts on itself.
type Jail struct {
	Capabilities *proc.Capabilities
	Ruleset      int
	Filter       []unix.SockFilter
	// Flags are those of SECCOMP_SET_MODE_FILTER.
	Flags uintptr
	// Pass lets the first exec through the filter, and tells an outer sbx whose child this is.
	Pass uint64
}

// Stage is a step of starting.
type Stage string

// The stages that callers tell apart.
const (
	Filtering Stage = "install the seccomp filter"
	Executing Stage = "execute"
)

// Error says at which stage the child gave up. The command has not run.
type Error struct {
	Stage Stage
	Errno unix.Errno
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Stage, e.Errno) }
func (e *Error) Unwrap() error { return e.Errno }

// step is one system call of the child. It shares this process's memory until
// it execs, and writes the outcome back.
type step struct {
	stage  Stage
	trap   uintptr
	args   [6]uintptr
	result uintptr
	errno  unix.Errno
}

type script struct {
	steps  []step
	parent uintptr
	pinner runtime.Pinner
}

func (s *script) add(stage Stage, trap uintptr, args ...uintptr) {
	st := step{stage: stage, trap: trap}
	copy(st.args[:], args)
	s.steps = append(s.steps, st)
}

// address keeps v in place for as long as the script holds it as a number.
func address[T any](s *script, v *T) uintptr {
	s.pinner.Pin(v)
	return uintptr(unsafe.Pointer(v))
}

// Start returns the command's process id and, if the jail asked for one, its
// listener. The command is killed when the calling thread ends, so the caller
// has to stay locked to it.
func Start(c Command) (pid, listener int, err error) {
	s := &script{parent: uintptr(unix.Getpid())}
	defer s.pinner.Unpin()
	if err := s.write(c); err != nil {
		return 0, -1, err
	}
	syscall.ForkLock.Lock()
	child, errno := fork(s)
	afterFork()
	syscall.ForkLock.Unlock()
	if errno != 0 {
		return 0, -1, &Error{"fork", unix.Errno(errno)}
	}
	listener = -1
	for _, st := range s.steps {
		if st.failed() {
			_, _ = unix.Wait4(int(child), nil, 0, nil)
			return 0, -1, &Error{st.stage, st.errno}
		}
		if st.stage == Filtering && c.Jail.Flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 {
			listener = int(st.result)
		}
	}
	return int(child), listener, nil
}

func (s *script) write(c Command) error {
	s.add("tie the command to the helper", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	s.add("tie the command to the helper", unix.SYS_GETPPID)
	s.add("restore the descriptor limit", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, address(s, originalFileLimit()))
	for resource, limit := range c.Limits {
		s.add("set a resource limit", unix.SYS_PRLIMIT64, 0, uintptr(resource), address(s, &limit))
	}
	if c.CPUs != nil {
		s.add("choose the CPUs", unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(*c.CPUs), address(s, c.CPUs))
	}
	if c.Cgroup != nil {
		s.add("join the cgroup", unix.SYS_WRITE, c.Cgroup.Fd(), address(s, new(byte('0'))), 1)
	}
	var pass uintptr
	if j := c.Jail; j != nil {
		pass = uintptr(j.Pass)
		program := &unix.SockFprog{Len: uint16(len(j.Filter)), Filter: &j.Filter[0]}
		s.add("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
		s.add("drop capabilities", unix.SYS_CAPSET, address(s, &j.Capabilities.Header), address(s, &j.Capabilities.Data))
		s.add("apply the Landlock ruleset", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(j.Ruleset), 0, seccomp.Knock, pass)
		s.add(Filtering, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, j.Flags, address(s, program))
	}
	// As execvp does, run a script that has no #! line with the shell.
	words, err := syscall.SlicePtrFromStrings(slices.Concat([]string{"/bin/sh", c.Path}, c.Args))
	if err != nil {
		return &Error{Executing, unix.EINVAL}
	}
	env, err := syscall.SlicePtrFromStrings(c.Env)
	if err != nil {
		return &Error{Executing, unix.EINVAL}
	}
	viaShell := slices.Concat(words[:2], words[3:])
	s.add(Executing, unix.SYS_EXECVE, address(s, words[1]), address(s, &words[2]), address(s, &env[0]), 0, 0, pass)
	s.add(Executing, unix.SYS_EXECVE, address(s, words[0]), address(s, &viaShell[0]), address(s, &env[0]), 0, 0, pass)
	return nil
}

// originalFileLimit returns the limit that this process was started with. Go
// raises it, and programs that use select break under the raised one. The only
// way to the old value is syscall.Exec, which restores it before it fails.
func originalFileLimit() *unix.Rlimit {
	var raised, original unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised) // cannot fail
	_ = syscall.Exec("", []string{""}, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &original)
	// Package syscall would forget the old value if it saw this.
	_, _, _ = unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&raised)), 0, 0, 0)
	return &original
}

// fork returns in the parent alone, once the child has exec'd or given up. The
// child borrows this stack frame meanwhile, so the parent must not use it
// again, and the child may not allocate, grow the stack or store a pointer.
//
//go:noinline
//go:norace
//go:nocheckptr
func fork(s *script) (pid, errno uintptr) {
	beforeFork()
	// With CLONE_FILES the listener that the child makes is this process's too.
	pid, errno = vfork(unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_FILES | uintptr(unix.SIGCHLD))
	if pid != 0 || errno != 0 {
		return
	}
	afterForkInChild()
	for i := range s.steps {
		st := &s.steps[i]
		st.result, _, st.errno = syscall.RawSyscall6(st.trap, st.args[0], st.args[1], st.args[2], st.args[3], st.args[4], st.args[5])
		// The helper may have been killed before the child was tied to it.
		if st.failed() || st.trap == unix.SYS_GETPPID && st.result != s.parent {
			break
		}
	}
	for {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 127, 0, 0)
	}
}

func vfork(flags uintptr) (pid, errno uintptr)

// The runtime keeps these three for callers such as this one.

//go:linkname beforeFork syscall.runtime_BeforeFork
func beforeFork()

//go:linkname afterFork syscall.runtime_AfterFork
func afterFork()

//go:linkname afterForkInChild syscall.runtime_AfterForkInChild
func afterForkInChild()

// failed leaves out the exec that falls through to the shell.
//
//go:nosplit
//go:norace
func (st *step) failed() bool {
	return st.errno != 0 && (st.errno != unix.ENOEXEC || st.trap != unix.SYS_EXECVE)
}
