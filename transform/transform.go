// Package transform turns a command into the command that runs it in a sandbox.
//
// It starts nothing and writes nothing: the caller runs the result, most simply
// with [ExecEnv.Run].
package transform

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/helper"
	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/helper/sandboxexec"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
	"github.com/sbx/sbx/policy/toolconfig"
	"github.com/sbx/sbx/seatbelt"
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
	// Dir is where it starts; empty means the current directory.
	Dir string
	// Env is NAME=VALUE pairs; nil means this process's. The policy filters it.
	Env []string
	// Timeout ends the command and, under the helper, all its descendants; zero means none.
	Timeout time.Duration
}

// ExecEnv is the command to start in its place.
type ExecEnv struct {
	CommandSpec
	SandboxActive bool
	SandboxType   SandboxType
	// Supervised is set if Program is the helper, which keeps the timeout and
	// ends the whole tree. Otherwise whoever starts it has to keep the timeout.
	Supervised bool
	// Scratch is set only on macOS without a launcher. It names a directory to make
	// before the run, with mode 0700 and failing if it exists, and to remove after.
	Scratch string
	// Approvals, if set, gets the questions that the policy raises during Run,
	// marked with Session. Otherwise the helper asks as sbx run does.
	Approvals *approval.Manager
	Session   string

	// original is the command as it was given, from which Run tells what was
	// withheld. It is a pointer so that printing an ExecEnv shows none of its secrets.
	original *CommandSpec
}

// Manager transforms commands. It is safe for concurrent use.
type Manager struct {
	// Launcher says how the helper starts: Busybox or External. Linux needs
	// one. On macOS, without one, the result is a bare sandbox-exec.
	Launcher Launcher
	// Supervise puts the helper before a command that is not confined too, so
	// that no descendant outlives it.
	Supervise bool
	// OS is the system to transform for, as in runtime.GOOS. Empty means this one.
	OS string
}

// Transform returns the command that runs spec under p. A relative workspace is
// taken from the current directory.
//
// A policy that does not confine returns the command untouched, unless it has a
// setting that only the helper can keep, such as a memory limit.
func (m Manager) Transform(spec CommandSpec, p policy.Policy, workspace string) (ExecEnv, error) {
	original := spec.withEnv()
	spec, p, err := prepare(original, p)
	if err != nil {
		return ExecEnv{}, err
	}
	setting := needsHelper(p)
	if !p.Confines() && setting == "" && !m.Supervise {
		return ExecEnv{CommandSpec: spec, SandboxType: NoSandbox}, nil
	}
	kind, err := m.sandboxType(p)
	if err != nil {
		return ExecEnv{}, err
	}
	if workspace, err = realpath.Absolute(workspace); err != nil {
		return ExecEnv{}, fmt.Errorf("%w: %w", ErrCreationFailed, err)
	}
	const getOne = "call transform.Busybox at the top of main, or name an sbx binary with transform.External"
	switch {
	case m.Launcher.path != "":
		env, err := m.supervised(spec, p, workspace, kind)
		env.original = &original
		return env, err
	case m.Launcher.lost != nil:
		return ExecEnv{}, fmt.Errorf("%w: %w: sbx needs /proc mounted", ErrMissingExecutable, m.Launcher.lost)
	case kind == Landlock || m.Supervise:
		return ExecEnv{}, fmt.Errorf("%w: %s", ErrMissingExecutable, getOne)
	case setting != "":
		return ExecEnv{}, fmt.Errorf("%w: %w: only the helper can enforce %s: %s", ErrInvalidPolicy, ErrMissingExecutable, setting, getOne)
	}
	bare, err := sandboxexec.NewBare(p, workspace, spec.argv(), spec.Env)
	if err != nil {
		return ExecEnv{}, err
	}
	spec.Program, spec.Args, spec.Env = seatbelt.Executable, bare.Args, bare.Env
	return ExecEnv{CommandSpec: spec, SandboxActive: true, SandboxType: Seatbelt, Scratch: bare.Scratch}, nil
}

// prepare gives spec the helper's environment, and both the shorter timeout.
func prepare(spec CommandSpec, p policy.Policy) (CommandSpec, policy.Policy, error) {
	if err := cmp.Or(p.Validate(), spec.check()); err != nil {
		return spec, p, err
	}
	if spec.Timeout == 0 || p.Limits.Timeout != 0 && p.Limits.Timeout < spec.Timeout {
		spec.Timeout = p.Limits.Timeout
	}
	p.Limits.Timeout = spec.Timeout
	spec.Env = append(environ.ForHelper(p, spec.Env).With(toolconfig.Variables(p, spec.Env)...), environ.ForAudit(p, spec.Env, spec.argv())...)
	return spec, p, nil
}

// Enter is Transform for a program whose last act is to run the command. This
// process becomes the helper, which saves a second start and writing the policy
// out. It takes over signals, children and the working directory, and can do so once.
// spec.Dir must be empty.
func (m Manager) Enter(spec CommandSpec, p policy.Policy, workspace string) (Result, error) {
	return m.EnterWith(spec, p, workspace, EnterOptions{})
}

// EnterOptions adjust EnterWith.
type EnterOptions struct {
	// Stdout and Stderr, if set, get the command's output in place of this process's streams.
	Stdout, Stderr io.Writer
	// ExplainAll has denied reads reported too, and every denial explained
	// whether the command fails or not, as in sbx learn.
	ExplainAll bool
}

// EnterWith is Enter with options.
func (m Manager) EnterWith(spec CommandSpec, p policy.Policy, workspace string, o EnterOptions) (Result, error) {
	original := spec.withEnv()
	spec, p, err := prepare(original, p)
	if err == nil {
		_, err = m.sandboxType(p)
	}
	if err == nil && spec.Dir != "" {
		err = fmt.Errorf("%w: the command starts in this process's folder: change to %q first", ErrCreationFailed, spec.Dir)
	}
	if err != nil {
		return Result{}, err
	}
	outcome := helper.Run(helper.Job{
		Policy: p, Workspace: workspace, Argv: spec.argv(), Env: spec.Env, Stdout: o.Stdout, Stderr: o.Stderr, ExplainAll: o.ExplainAll,
	})
	return ResultOf(explain.NoteWithheld(outcome, original.Args, original.Env, spec.Env)), nil
}

func (m Manager) supervised(spec CommandSpec, p policy.Policy, workspace string, kind SandboxType) (ExecEnv, error) {
	if p.Confines() {
		if err := resolve.Check(p, resolve.Host{OS: m.OS, Workspace: workspace, Env: spec.Env}); err != nil {
			return ExecEnv{}, err
		}
	}
	args, err := protocol.Args(p, workspace, spec.argv())
	if err == nil {
		spec, err = m.Launcher.launch(spec, args)
	}
	if err != nil {
		return ExecEnv{}, err
	}
	return ExecEnv{CommandSpec: spec, SandboxActive: p.Confines(), SandboxType: kind, Supervised: true}, nil
}

func (s CommandSpec) withEnv() CommandSpec {
	if s.Env == nil {
		s.Env = os.Environ()
	}
	return s
}

func (s CommandSpec) argv() []string { return slices.Concat([]string{s.Program}, s.Args) }

func (s CommandSpec) check() error {
	if s.Program == "" || s.Timeout < 0 {
		return fmt.Errorf("%w: the command needs a program, and a timeout that is not negative", ErrCreationFailed)
	}
	if slices.ContainsFunc(s.argv(), func(word string) bool { return strings.ContainsRune(word, 0) }) {
		return fmt.Errorf("%w: an argument holds a NUL byte, which no system can pass: send it on standard input", ErrCreationFailed)
	}
	return nil
}

// needsHelper names a setting that neither a bare command nor a bare
// sandbox-exec would keep, or returns "".
func needsHelper(p policy.Policy) string {
	for _, setting := range []struct {
		used bool
		name string
	}{
		{len(p.AllowHosts) > 0, "a host allowlist"},
		{len(p.Credentials) > 0, "credentials"},
		{p.Limits != policy.Limits{Timeout: p.Limits.Timeout}, "a resource limit"},
		{len(p.DenyCommands) > 0, "deny_command"},
		{len(p.AskCommands) > 0, "ask_command"},
		{p.Ask && p.Confines(), "ask"},
		{len(p.Services) > 0, "services"},
		{p.Audit != "", "an audit log"},
		{p.Revert != "", "revert"},
	} {
		if setting.used {
			return setting.name
		}
	}
	return ""
}

// sandboxType returns what confines a command under p, if the system can.
func (m Manager) sandboxType(p policy.Policy) (SandboxType, error) {
	switch system := cmp.Or(m.OS, runtime.GOOS); {
	case !p.Confines():
		return NoSandbox, nil
	case system == "darwin":
		return Seatbelt, nil
	case system == "windows":
		return "", fmt.Errorf("%w: Windows has no sandbox that sbx can use: run sbx inside WSL2, or use --policy full-access", ErrUnavailable)
	case system != "linux", m.OS == "" && runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64":
		return "", fmt.Errorf("%w: sbx has no sandbox for %s/%s: use --policy full-access", ErrUnavailable, system, runtime.GOARCH)
	}
	return Landlock, nil
}
