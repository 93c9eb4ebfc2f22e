package transform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/helper/sandboxexec"
)

// Errors of Run, for errors.Is.
var (
	// ErrRefused means that sbx would not start the command, or had to end it.
	ErrRefused = protocol.ErrRefused
	// ErrNotExecutable means that the program is there and cannot be started.
	ErrNotExecutable = protocol.ErrNotExecutable
	// ErrNotFound means that there is no such program.
	ErrNotFound = protocol.ErrNotFound
)

// killDelay is how long the helper has to end the tree before it is killed itself.
const killDelay = 5 * time.Second

// Command returns the command, ready for its streams to be set. When ctx ends,
// it gets SIGTERM, on which the helper ends the whole tree.
//
// If e is not Supervised, its Timeout counts from this call. If it has a
// Scratch directory, Command makes that, and the caller removes it.
func (e ExecEnv) Command(ctx context.Context) *exec.Cmd {
	ctx, _ = e.deadline(ctx) // an exec.Cmd does not tell when it is done, so the timer runs out
	return e.command(ctx)
}

// deadline adds the timeout where no helper keeps it.
func (e ExecEnv) deadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if e.Supervised || e.Timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, e.Timeout)
}

func (e ExecEnv) command(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, e.Program, e.Args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = e.Dir, e.Env, killDelay
	cmd.Cancel = func() error {
		if err := cmd.Process.Signal(syscall.SIGTERM); err == nil || errors.Is(err, os.ErrProcessDone) {
			return err
		}
		return cmd.Process.Kill() // Windows has no SIGTERM
	}
	if e.Scratch != "" && cmd.Err == nil {
		if err := os.Mkdir(e.Scratch, 0o700); err != nil {
			cmd.Err = fmt.Errorf("%w: make a scratch folder: %w: transform the command anew for each run", ErrRefused, err)
		}
	}
	return cmd
}

// Run runs the command to its end. A nil stream is the null device.
//
// A command that fails or times out is no error: see the Result. The error is
// the Result's Err, or the error of ctx, or that of a stream. The helper reports
// by a channel that the command does not have, so the command cannot fake any
// of this, and stderr gets the command's words alone.
func (e ExecEnv) Run(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) (Result, error) {
	timed, cancel := e.deadline(ctx)
	defer cancel()
	cmd := e.command(timed)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	if e.Scratch != "" && cmd.Err == nil {
		defer sandboxexec.RemoveScratch(e.Scratch) //nolint:errcheck // it lies in a temp directory
	}
	run := e.runBare
	if e.Supervised {
		run = e.runHelper
	}
	outcome, err := run(timed, cmd)
	if e.original != nil {
		outcome = explain.NoteWithheld(outcome, e.original.Args, e.original.Env, e.Env)
	}
	result := ResultOf(outcome)
	if _, exited := errors.AsType[*exec.ExitError](err); exited || result.TimedOut {
		err = nil
	}
	if ctx.Err() != nil && (err != nil || result.ExitCode != 0) {
		result.TimedOut = result.TimedOut && e.Supervised
		return result, ctx.Err()
	}
	return result, cmp.Or(result.Err, err)
}

func (e ExecEnv) runBare(ctx context.Context, cmd *exec.Cmd) (protocol.Outcome, error) {
	err := cmd.Run()
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return protocol.Outcome{ExitCode: protocol.ExitTimeout, TimedOut: true}, err
	case cmd.ProcessState == nil && !e.programIsAtFault(err):
		return refusal(err), err
	case cmd.ProcessState == nil:
		return protocol.NotStarted(e.Program, err), err
	case e.SandboxType == Seatbelt:
		return sandboxexec.Interpret(protocol.Outcome{ExitCode: protocol.Status(cmd.ProcessState)}, e.Program, e.Args), err
	}
	return protocol.Outcome{ExitCode: protocol.Status(cmd.ProcessState)}, err
}

// programIsAtFault reports whether the error of a start is about the user's own program.
func (e ExecEnv) programIsAtFault(err error) bool {
	return !e.SandboxActive && !errors.Is(err, ErrRefused) && isDir(e.Dir)
}

func (e ExecEnv) runHelper(_ context.Context, cmd *exec.Cmd) (protocol.Outcome, error) {
	ours, theirs, err := newChannel()
	if err != nil {
		return refusal(err), err
	}
	defer ours.Close()
	cmd.Args, cmd.ExtraFiles = protocol.ReportTo(3, cmd.Args), []*os.File{theirs}
	if e.Approvals != nil {
		end, err := e.serveQuestions(cmd)
		if err != nil {
			hangUp(theirs)
			return refusal(err), err
		}
		defer end()
	}
	var result protocol.Outcome
	received := make(chan error)
	go func() { received <- json.NewDecoder(ours).Decode(&result) }()
	err = cmd.Run()
	hangUp(theirs)
	if <-received == nil {
		return result, err
	}
	if cmd.ProcessState == nil {
		return refusal(err), err
	}
	result = refusal(fmt.Errorf("%s ended without a report (%v): it was killed, or is not sbx's helper", e.Program, cmd.ProcessState))
	return result, err
}

// serveQuestions has the helper ask e.Approvals. end withdraws what is still open.
func (e ExecEnv) serveQuestions(cmd *exec.Cmd) (end func(), err error) {
	ours, theirs, err := newChannel()
	if err != nil {
		return nil, err
	}
	cmd.Args, cmd.ExtraFiles = protocol.AskThrough(3+len(cmd.ExtraFiles), cmd.Args), append(cmd.ExtraFiles, theirs)
	var serving sync.WaitGroup
	serving.Go(func() { e.Approvals.Serve(ours, e.Session) })
	return func() {
		hangUp(theirs)
		serving.Wait()
		_ = ours.Close()
	}, nil
}

func refusal(err error) protocol.Outcome {
	if !errors.Is(err, ErrRefused) {
		err = fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return protocol.Outcome{ExitCode: protocol.ExitRefused, Err: err}
}

func isDir(dir string) bool {
	info, err := os.Stat(cmp.Or(dir, "."))
	return err == nil && info.IsDir()
}
