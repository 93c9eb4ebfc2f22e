//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/internal/audit"
	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/helper/internal/supervise"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/helper/shellrc"
	"github.com/sbx/sbx/policy/bounded"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
)

// minFiles is the least descriptor limit that a start is tried with.
const minFiles = 16

// execute is the same on every system that has a sandbox. Each supplies the
// types sandbox and prefork.
func execute(j Job, to observers) protocol.Outcome {
	// Go's runtime aborts if it finds no descriptor for its poller.
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil && files.Cur < minFiles {
		return protocol.Refused(fmt.Errorf("too many open files: the limit is %d: raise it with ulimit -n", files.Cur))
	}
	s, err := supervise.New(j.Policy.Confines())
	if err != nil {
		return protocol.Refused(err)
	}
	if !j.Policy.Confines() {
		return start(j, to.log, s, j.Env, supervise.StartBare)
	}
	early := newPrefork(j.Policy)
	defer early.abandon()
	hints := explain.Run{Workspace: j.Workspace, Env: j.Env, Argv: j.Argv, All: j.ExplainAll}
	hints.Dir, _ = realpath.Absolute(".") // the broker moves the helper away from it
	if j.descriptors, err = namedDescriptors(j); err != nil {
		return protocol.Refused(err)
	}
	began, limit := time.Now(), j.Policy.Limits.Timeout
	ready, err := prepareWithin(limit, j)
	if errors.Is(err, bounded.ErrTimeout) {
		return protocol.Outcome{ExitCode: protocol.ExitTimeout, TimedOut: true}
	} else if err != nil {
		return protocol.Refused(err)
	} else if limit > 0 {
		j.Policy.Limits.Timeout = max(limit-time.Since(began), 1)
	}
	r := ready.Policy
	if r.Scratch != "" {
		defer scratch.Remove(r.Scratch) //nolint:errcheck // a later run sweeps up what is left
	}
	if to.log != nil {
		if err := resolve.CheckAudit(r, to.log.Path()); err != nil {
			return protocol.Refused(err)
		}
	}
	j.Argv = shellrc.Skip(j.Argv, ready.Env.Get("HOME"), r.MayRead)
	m := newMonitor(j, r, to, s)
	box, err := newSandbox(ready, j, m, s, early)
	if err == nil {
		err = box.reach(j.shared.Services)
	}
	if err != nil {
		return protocol.Refused(err)
	}
	defer box.close()
	return box.withEffects(j, hints.NoteHistory(hints.Denials(box.interpret(start(j, to.log, s, box.env, box.start)), &m.denials, r), r))
}

// prepareWithin stops waiting for a workspace that is vast, or whose file system hangs.
func prepareWithin(limit time.Duration, j Job) (setup.Prepared, error) {
	return bounded.Wait(limit, func() (setup.Prepared, error) { return prepare(j) })
}

func prepare(j Job) (setup.Prepared, error) {
	if j.shared.Scratch != "" {
		return j.context().PrepareShared(j.Policy, j.shared.Scratch)
	}
	return j.context().Prepare(j.Policy)
}

// start finds the program, has launch start it, and returns when no process of it is left.
func start(j Job, log *audit.Log, s *supervise.Supervisor, env hostenv.Env, launch func(supervise.Command) (pid int, err error)) protocol.Outcome {
	if len(j.shared.Set) > 0 {
		env = env.With(j.shared.Set...)
	}
	path, err := supervise.FindProgram(j.Argv[0], env)
	if err != nil {
		return protocol.NotStarted(j.Argv[0], err)
	}
	if err := admit(j, log, path); err != nil {
		return protocol.Refused(err)
	}
	return s.Run(supervise.Command{Path: path, Args: j.Argv, Env: env}, j.Policy.Limits, launch)
}

// admit judges and records the first program, as the broker does the others.
func admit(j Job, log *audit.Log, path string) error {
	if log == nil && len(j.Policy.DenyCommands) == 0 {
		return nil
	}
	if real, err := realpath.Existing(path); err == nil {
		path = real
	}
	if err := checkDenyCommand(j.Policy, path, j.Argv, log); err != nil {
		return err
	}
	dir, _ := realpath.Absolute(".") // it is "" if it has been removed
	return log.Exec(0, path, j.Argv, dir)
}
