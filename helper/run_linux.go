//go:build amd64 || arm64

package helper

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/helper/internal/spawn"
	"github.com/sbx/sbx/policy"
)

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
	if pattern, denied := policy.MatchCommand(j.policy.DenyCommands, policy.CommandText(j.argv[0], j.argv[1:])); denied {
		return refused(fmt.Errorf("denied run %s: deny_command has %s: remove that from the config to allow it", j.argv[0], pattern))
	}
	if !j.policy.Confines() {
		return j.start(s, j.env, func(c spawn.Command) (int, error) {
			pid, _, err := spawn.Start(c)
			return pid, err
		})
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
	outcome := j.start(s, box.env, box.start)
	outcome.Denials, outcome.workspace = box.monitor.denials.Denials(), r.Workspace
	return outcome
}

func (j *job) start(s *supervisor, env []string, start func(spawn.Command) (pid int, err error)) Outcome {
	path, err := findProgram(j.argv[0], env)
	if err != nil {
		return notStarted(j.argv[0], err)
	}
	pid, err := start(spawn.Command{Path: path, Args: j.argv, Env: env})
	if failed, ok := errors.AsType[*spawn.Error](err); ok && failed.Stage == spawn.Executing {
		return notStarted(j.argv[0], err)
	} else if err != nil {
		return refused(fmt.Errorf("cannot start the sandbox: %w", err))
	}
	return s.wait(pid, j.policy.Limits.Timeout)
}
