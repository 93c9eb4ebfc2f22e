//go:build linux && (amd64 || arm64)

package spawn

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"
)

// Watchdog is a process that sleeps until this one has died, and then executes this
// binary. Until then it shares this one's memory, so it costs a start no more than a thread would.
type Watchdog struct {
	script
	// PID is that of a child which sends no SIGCHLD, and which wait(2) sees only with __WALL.
	PID    int
	helper int
}

// StartWatchdog starts one. args and env are for the binary.
func StartWatchdog(args, env []string) (*Watchdog, error) {
	argv, argsErr := syscall.SlicePtrFromStrings(args)
	envp, envErr := syscall.SlicePtrFromStrings(env)
	if err := cmp.Or(argsErr, envErr); err != nil {
		return nil, err
	}
	helper, err := unix.PidfdOpen(unix.Getpid(), 0)
	if err != nil {
		return nil, err
	}
	const stage, room = "watch the helper", 5
	w := &Watchdog{steps: make([]step, 0, room), helper: helper}
	s := &w.script
	// Whoever kills the helper's group, or every process of its name, should miss this one.
	s.add(stage, unix.SYS_SETPGID)
	s.add(stage, unix.SYS_PRCTL, unix.PR_SET_NAME, address(s, &[]byte("watchdog\x00")[0]))
	// A pidfd is readable once its process has exited: see pidfd_open(2). All signals stay blocked.
	s.add(stage, unix.SYS_PPOLL, address(s, &unix.PollFd{Fd: int32(helper), Events: unix.POLLIN}), 1)
	s.add(stage, unix.SYS_EXECVE, address(s, &[]byte("/proc/self/exe\x00")[0]), address(s, &argv[0]), address(s, &envp[0]))
	if w.PID, err = s.begin(0); err != nil {
		w.release()
		return nil, err
	}
	return w, nil
}

// Stop ends the watchdog.
func (w *Watchdog) Stop() {
	_ = unix.Kill(w.PID, unix.SIGKILL) // it has not been reaped, so the id is still its own
	reap(w.PID)
	w.release()
}

func (w *Watchdog) release() {
	_ = unix.Close(w.helper)
	w.pinner.Unpin()
}

func reap(pid int) {
	for _, err := unix.Wait4(pid, nil, unix.WALL, nil); err == unix.EINTR; {
		_, err = unix.Wait4(pid, nil, unix.WALL, nil)
	}
}
