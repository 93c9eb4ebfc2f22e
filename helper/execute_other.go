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
	"github.com/sbx/sbx/helper/internal/supervise"
	"github.com/sbx/sbx/helper/protocol"
)

// execute has no sandbox to offer here, so it runs only what needs none.
func execute(j Job, _ observers) protocol.Outcome {
	if j.Policy.Confines() {
		return protocol.Refused(fmt.Errorf("no sandbox is available on %s/%s: use --policy full-access", runtime.GOOS, runtime.GOARCH))
	}
	if p := j.Policy; limits.Any(p.Limits) || p.Audit != "" || len(p.Services) > 0 {
		return protocol.Refused(fmt.Errorf("sbx keeps no resource limit, audit log or service on %s/%s: drop them", runtime.GOOS, runtime.GOARCH))
	}
	path, err := supervise.FindProgram(j.Argv[0], j.Env)
	if err != nil {
		return protocol.NotStarted(j.Argv[0], err)
	}
	ctx := context.Background()
	if timeout := j.Policy.Limits.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	cmd := exec.CommandContext(ctx, path)
	cmd.Args, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = j.Argv, j.Env, os.Stdin, os.Stdout, os.Stderr
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the console sends it to the command too
	err = cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return protocol.Outcome{}
	case ctx.Err() != nil:
		return protocol.Outcome{ExitCode: protocol.ExitTimeout, TimedOut: true}
	case exited:
		return protocol.Outcome{ExitCode: protocol.Status(exit.ProcessState)}
	}
	return protocol.NotStarted(j.Argv[0], err)
}

func executeWithServices(j Job, to observers) protocol.Outcome { return execute(j, to) }

func prepareShared(Job) protocol.Outcome {
	return protocol.Refused(fmt.Errorf("%w: sessions need Linux on amd64 or arm64, or macOS", errors.ErrUnsupported))
}

func warmUp(*os.File, Job, string) {}
