//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
)

// run is the same on every system that has a sandbox. Each supplies the types
// command and sandbox, with newSandbox, startBare and cannotExecute.
func (j *job) run() Outcome {
	runtime.LockOSThread() // the command dies with this thread
	if l := j.policy.Limits; l != (policy.Limits{Timeout: l.Timeout}) {
		return refused(errors.New("resource limits are not built yet: set only a timeout"))
	}
	// From here on a signal cannot end the helper before it has cleaned up.
	s, err := newSupervisor(j.policy.Confines())
	if err != nil {
		return refused(err)
	}
	if !j.policy.Confines() {
		return j.start(s, j.env, startBare)
	}
	r, err := j.resolve()
	if err != nil {
		return refused(err)
	}
	if r.Scratch != "" {
		defer scratch.Remove(r.Scratch) //nolint:errcheck // a later run sweeps up what is left
	}
	box, err := newSandbox(r, j.env, s)
	if err != nil {
		return refused(err)
	}
	defer box.close()
	outcome := box.interpret(j.start(s, box.env, box.start))
	outcome.Denials, outcome.Workspace = box.monitor.denials.Denials(), r.Workspace
	return outcome
}

func (j *job) start(s *supervisor, env []string, start func(command) (pid int, err error)) Outcome {
	path, err := findProgram(j.argv[0], env)
	if err != nil {
		return NotStarted(j.argv[0], err)
	}
	pid, err := start(command{Path: path, Args: j.argv, Env: env})
	if cannotExecute(err) {
		return NotStarted(j.argv[0], err)
	} else if err != nil {
		return refused(fmt.Errorf("cannot start the sandbox: %w", err))
	}
	return s.wait(pid, j.policy.Limits.Timeout)
}
