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
	// Ruleset is called last, so that building it can go on meanwhile.
	Ruleset func() (int, error)
	Filter  []unix.SockFilter
	// Flags are those of SECCOMP_SET_MODE_FILTER.
	Flags uintptr
	// Token lets the child's own calls through the filter, and tells an outer sbx whose child this is.
	Token uint64
}

// Stage is a step of starting.
type Stage string

// The stages that callers tell apart.
const (
	Filtering Stage = "install the seccomp filter"
	Executing Stage = "execute"

	unblocking Stage = "unblock signals"
)

// Error says at which stage the child gave up. The command has not run.
type Error struct {
	Stage Stage
	Errno unix.Errno
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Stage, e.Errno) }
func (e *Error) Unwrap() error { return e.Errno }

// Child is a process that has been forked, and waits to be told its command.
type Child struct {
	script
	pid int
	// pause is the index of the first step that it does not take by itself.
	pause int
	jail  Jail
}

// Start is Fork and Exec.
func Start(c Command) (pid, listener int, err error) {
	child, err := Fork(c.Jail)
	if err != nil {
		return 0, -1, err
	}
	return child.Exec(c)
}

// Fork starts a child, which puts on all of the jail but its ruleset while the
// caller goes on. The child is killed when the calling thread ends, so Fork
// locks the goroutine to it, and the goroutine must not end.
func Fork(j *Jail) (child *Child, err error) {
	runtime.LockOSThread()
	child = &Child{steps: make([]step, 0, maxSteps)}
	s := &child.script
	s.add("tie the command to the helper", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	// The helper may have been killed before that.
	s.add("tie the command to the helper", unix.SYS_GETPPID).want = uintptr(unix.Getpid())
	if j != nil {
		child.jail = *j
		program := &unix.SockFprog{Len: uint16(len(j.Filter)), Filter: &j.Filter[0]}
		s.add("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
		s.add("drop capabilities", unix.SYS_CAPSET, address(s, &j.Capabilities.Header), address(s, &j.Capabilities.Data))
		s.add(Filtering, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, j.Flags, address(s, program))
	}
	s.addSignalResets()
	s.addPause()
	child.pause = len(s.steps)
	if child.pid, err = s.begin(unix.SIGCHLD); err != nil {
		s.pinner.Unpin()
		return nil, err
	}
	return child, nil
}

// Exec returns the command's process id and, if the jail asked for one, its
// listener. Of c.Jail, only Ruleset is still of use.
func (child *Child) Exec(c Command) (pid, listener int, err error) {
	if err = child.write(c); err == nil {
		err = child.finish()
	}
	if err != nil {
		child.Abandon()
		return 0, -1, err
	}
	child.pinner.Unpin()
	return child.pid, child.listener(), nil
}

// Abandon ends a child that has not been given its command.
func (child *Child) Abandon() {
	_ = unix.Kill(child.pid, unix.SIGKILL) // it has not been reaped, so the id is still its own
	reap(child.pid)
	if listener := child.listener(); listener >= 0 {
		_ = unix.Close(listener)
	}
	child.pinner.Unpin()
}

func (child *Child) listener() int {
	if child.jail.Flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER == 0 || child.find(Filtering).result >= notRun {
		return -1
	}
	return int(child.find(Filtering).result)
}

// write replaces the exit that follows the pause with the rest of the steps.
func (child *Child) write(c Command) error {
	// As execvp(3) does, run a script that has no #! line with the shell.
	words, wordsErr := syscall.SlicePtrFromStrings(slices.Concat([]string{"/bin/sh", c.Path}, c.Args))
	env, envErr := syscall.SlicePtrFromStrings(c.Env)
	if wordsErr != nil || envErr != nil {
		return &Error{Executing, unix.EINVAL}
	}
	viaShell, token := slices.Concat(words[:2], words[3:]), uintptr(child.jail.Token)
	s := &child.script
	s.steps = s.steps[:child.pause]
	if c.Jail != nil {
		ruleset, err := c.Jail.Ruleset()
		if err != nil {
			return err
		}
		s.add("apply the Landlock ruleset", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, seccomp.NestPrctl, 0, 0, token)
	}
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
	s.addUnblock()
	envp := address(s, &env[0])
	s.add(Executing, unix.SYS_EXECVE, address(s, words[1]), address(s, &words[2]), envp, 0, 0, token).tolerate(unix.ENOEXEC)
	s.add(Executing, unix.SYS_EXECVE, address(s, words[0]), address(s, &viaShell[0]), envp, 0, 0, token)
	s.addExit()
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
