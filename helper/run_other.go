//go:build !darwin && !(linux && (amd64 || arm64))

package helper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"

	"github.com/sbx/sbx/helper/internal/limits"
)

// run has no sandbox to offer here, so it runs only what needs none.
func (j *job) run() Outcome {
	if j.policy.Confines() {
		return refused(fmt.Errorf("no sandbox is available on %s/%s: use --policy full-access", runtime.GOOS, runtime.GOARCH))
	}
	if p := j.policy; limits.Any(p.Limits) || p.Audit != "" || len(p.Services) > 0 {
		return refused(fmt.Errorf("sbx keeps no resource limit, audit log or service on %s/%s: drop them", runtime.GOOS, runtime.GOARCH))
	}
	path, err := findProgram(j.argv[0], j.env)
	if err != nil {
		return NotStarted(j.argv[0], err)
	}
	ctx := context.Background()
	if timeout := j.policy.Limits.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	cmd := exec.CommandContext(ctx, path)
	cmd.Args, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = j.argv, j.env, os.Stdin, os.Stdout, os.Stderr
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the console sends it to the command too
	err = cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return Outcome{}
	case ctx.Err() != nil:
		return Outcome{ExitCode: ExitTimeout, TimedOut: true}
	case exited:
		return Outcome{ExitCode: Status(exit.ProcessState)}
	}
	return NotStarted(j.argv[0], err)
}
