// Package transform turns a command into the command that runs it in a sandbox.
//
// It starts nothing and writes nothing: the caller runs the result, most simply
// with [ExecEnv.Command].
package transform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/sbx/sbx/helper"
	"github.com/sbx/sbx/policy"
)

// Every error of Transform matches one of these, with errors.Is.
var (
	// ErrMissingExecutable means that the manager has no helper to start.
	ErrMissingExecutable = errors.New("missing sandbox executable")
	// ErrUnavailable means that this system has no sandbox.
	ErrUnavailable = errors.New("unavailable sandbox type")
	// ErrCreationFailed means that the sandbox could not be described.
	ErrCreationFailed = errors.New("sandbox creation failed")
	// ErrInvalidPolicy means that the policy or the workspace is at fault.
	ErrInvalidPolicy = policy.ErrInvalid
)

// SandboxType is the mechanism that confines a command.
type SandboxType string

// The sandbox types.
const (
	NoSandbox SandboxType = "none"
	Landlock  SandboxType = "linux-landlock"
	Seatbelt  SandboxType = "macos-seatbelt"
)

// CommandSpec is a command as it would run without a sandbox.
type CommandSpec struct {
	Program string
	Args    []string
	// Dir is where it starts; empty means the current folder.
	Dir string
	// Env is NAME=VALUE pairs; nil means this process's. The policy filters it.
	Env []string
	// Timeout ends the command and all its descendants; zero means none.
	Timeout time.Duration
}

// ExecEnv is the command to start in its place.
type ExecEnv struct {
	CommandSpec
	SandboxActive bool
	SandboxType   SandboxType
}

// Manager transforms commands. It is safe for concurrent use.
type Manager struct {
	// Launcher says how the helper starts: Busybox or External.
	Launcher Launcher
	// OS is the system to transform for, as in runtime.GOOS. Empty means this one.
	OS string
}

// Transform returns the command that runs spec under p. A relative workspace is
// taken from the current folder.
func (m Manager) Transform(spec CommandSpec, p policy.Policy, workspace string) (ExecEnv, error) {
	if err := p.Validate(); err != nil {
		return ExecEnv{}, err
	}
	if spec.Program == "" || spec.Timeout < 0 {
		return ExecEnv{}, fmt.Errorf("%w: the command needs a program, and a timeout that is not negative", ErrCreationFailed)
	}
	if spec.Timeout == 0 || p.Limits.Timeout != 0 && p.Limits.Timeout < spec.Timeout {
		spec.Timeout = p.Limits.Timeout
	}
	p.Limits.Timeout = spec.Timeout
	if spec.Env == nil {
		spec.Env = os.Environ()
	}
	spec.Env = p.HelperEnv(spec.Env)
	if !p.Confines() {
		return ExecEnv{spec, false, NoSandbox}, nil
	}
	if err := m.available(); err != nil {
		return ExecEnv{}, err
	}
	if m.Launcher.path == "" {
		return ExecEnv{}, fmt.Errorf("%w: call transform.Busybox at the top of main, or name an sbx binary with transform.External", ErrMissingExecutable)
	}
	workspace, err := helper.Absolute(workspace)
	if err != nil {
		return ExecEnv{}, fmt.Errorf("%w: %w", ErrCreationFailed, err)
	}
	if err := policy.Check(p, policy.Host{OS: m.OS, Workspace: workspace, Env: spec.Env}); err != nil {
		return ExecEnv{}, err
	}
	args, err := helper.Args(p, workspace, slices.Concat([]string{spec.Program}, spec.Args))
	if err != nil {
		return ExecEnv{}, err
	}
	if spec.Program, spec.Args, err = m.Launcher.command(args); err != nil {
		return ExecEnv{}, err
	}
	return ExecEnv{spec, true, Landlock}, nil
}

func (m Manager) available() error {
	switch system := cmp.Or(m.OS, runtime.GOOS); {
	case system == "windows":
		return fmt.Errorf("%w: Windows has no sandbox that sbx can use: run sbx inside WSL2, or use --policy full-access", ErrUnavailable)
	case system != "linux", m.OS == "" && runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64":
		return fmt.Errorf("%w: sbx has no sandbox for %s/%s: use --policy full-access", ErrUnavailable, system, runtime.GOARCH)
	}
	return nil
}

// killDelay is how long the helper has to end the tree before it is killed itself.
const killDelay = 5 * time.Second

// Command returns the command, ready for its streams to be set. When ctx ends,
// it gets SIGTERM, on which the helper ends the whole tree.
func (e ExecEnv) Command(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, e.Program, e.Args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = e.Dir, e.Env, killDelay
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}
