//go:build linux && (amd64 || arm64)

package spawn

import (
	"cmp"
	"fmt"
	"os"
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
	// Ruleset is called while the child installs the filter, which takes about as long as building one.
	Ruleset func() (int, error)
	Filter  []unix.SockFilter
	// Flags are those of SECCOMP_SET_MODE_FILTER.
	Flags uintptr
	// Pass lets the child's own calls through the filter, and tells an outer sbx whose child this is.
	Pass uint64
}

// Stage is a step of starting.
type Stage string

// The stages that callers tell apart.
const (
	Filtering Stage = "install the seccomp filter"
	Executing Stage = "execute"

	restricting Stage = "apply the Landlock ruleset"
	unblocking  Stage = "unblock signals"
)

// Error says at which stage the child gave up. The command has not run.
type Error struct {
	Stage Stage
	Errno unix.Errno
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Stage, e.Errno) }
func (e *Error) Unwrap() error { return e.Errno }

// Start returns the command's process id and, if the jail asked for one, its
// listener. The command is killed when the calling thread ends, so the caller
// has to stay locked to it.
func Start(c Command) (pid, listener int, err error) {
	s := &script{steps: make([]step, 0, 80)}
	defer s.pinner.Unpin()
	if err := s.write(c); err != nil {
		return 0, -1, err
	}
	if pid, err = s.begin(); err != nil {
		return 0, -1, &Error{"fork", err.(unix.Errno)} //nolint:errorlint // it comes straight from the kernel
	}
	if c.Jail != nil {
		var ruleset int
		if ruleset, err = c.Jail.Ruleset(); err == nil {
			s.find(restricting).args[0] = uintptr(ruleset)
		}
	}
	if err = cmp.Or(err, s.finish()); err != nil {
		_, _ = unix.Wait4(pid, nil, 0, nil)
		return 0, -1, err
	}
	listener = -1
	if c.Jail != nil && c.Jail.Flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 {
		listener = int(s.find(Filtering).result)
	}
	return pid, listener, nil
}

func (s *script) write(c Command) error {
	s.add("tie the command to the helper", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	// The helper may have been killed before that.
	s.add("tie the command to the helper", unix.SYS_GETPPID).want = uintptr(unix.Getpid())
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
	s.addSignalResets()
	var pass uintptr
	if j := c.Jail; j != nil {
		pass = uintptr(j.Pass)
		program := &unix.SockFprog{Len: uint16(len(j.Filter)), Filter: &j.Filter[0]}
		s.add("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
		s.add("drop capabilities", unix.SYS_CAPSET, address(s, &j.Capabilities.Header), address(s, &j.Capabilities.Data))
		s.add(Filtering, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, j.Flags, address(s, program))
		s.addPause()
		// Until Start puts the ruleset there, the step can only fail.
		s.add(restricting, unix.SYS_LANDLOCK_RESTRICT_SELF, ^uintptr(0), 0, seccomp.Knock, 0, 0, pass)
	}
	s.addUnblock()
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
	s.add(Executing, unix.SYS_EXECVE, address(s, words[1]), address(s, &words[2]), address(s, &env[0]), 0, 0, pass).tolerate(unix.ENOEXEC)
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
