//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
)

// minFiles is the least descriptor limit that a start is tried with.
const minFiles = 16

// run is the same on every system that has a sandbox. Each supplies the types
// command and sandbox, with newSandbox, startBare and cannotExecute.
func (j *job) run() Outcome {
	// Go's runtime aborts if it finds no descriptor for its poller.
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil && files.Cur < minFiles {
		return refused(fmt.Errorf("too many open files: the limit is %d: raise it with ulimit -n", files.Cur))
	}
	// From here on a signal cannot end the helper before it has cleaned up.
	s, err := newSupervisor(j.policy.Confines(), j.ahead.tree)
	if err != nil {
		return refused(err)
	}
	if !j.policy.Confines() {
		return j.start(s, j.env, startBare)
	}
	early := j.ahead.headStart(j.policy)
	defer early.abandon()
	resolve := j.resolve
	if j.scratch != "" {
		resolve = j.resolveShared
	}
	r, err := resolve()
	if err != nil {
		return refused(err)
	}
	if r.Scratch != "" {
		defer scratch.Remove(r.Scratch) //nolint:errcheck // a later run sweeps up what is left
	}
	if j.log != nil {
		if err := r.CheckAudit(j.logPath); err != nil {
			return refused(err)
		}
	}
	box, err := newSandbox(r, j.env, s, early, &j.ahead)
	if err == nil {
		err = box.reach(j.services)
	}
	if err != nil {
		return refused(err)
	}
	defer box.close()
	box.monitor.log, box.monitor.fail = j.log, s.fail
	j.holdDenials(&box.monitor, s)
	outcome := box.interpret(j.start(s, box.env, box.start))
	return j.explain(outcome, &box.monitor.denials, r)
}

func (j *job) start(s *supervisor, env []string, start func(command) (pid int, err error)) Outcome {
	if len(j.set) > 0 {
		env = policy.Setenv(env, j.set)
	}
	path, err := findProgram(j.argv[0], env)
	if err != nil {
		return NotStarted(j.argv[0], err)
	}
	if err := j.admit(path); err != nil {
		return refused(err)
	}
	return j.limited(s, command{Path: path, Args: j.argv, Env: env}, func(c command) Outcome {
		pid, err := start(c)
		if cannotExecute(err) {
			return NotStarted(j.argv[0], err)
		} else if err != nil {
			return refused(fmt.Errorf("cannot start the sandbox: %w", err))
		}
		return s.wait(pid, j.policy.Limits.Timeout)
	})
}
