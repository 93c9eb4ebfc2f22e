// Package sandboxexec holds what is known of macOS's sandbox-exec and needs no
// Mac to be tested. It has no compatibility promise.
package sandboxexec

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
	"github.com/sbx/sbx/policy/toolchain"
	"github.com/sbx/sbx/seatbelt"
)

// Bare is a command under sandbox-exec, with no helper behind it.
type Bare struct {
	// Args are those of seatbelt.Executable.
	Args, Env []string
	// Scratch, if set, has to be made before the run and removed after it.
	Scratch string
}

// NewBare writes nothing, so it uses the workspace's cache only if that is there,
// and asks the caller for a scratch directory only if the policy cannot do without.
func NewBare(p policy.Policy, workspace string, argv, env []string) (Bare, error) {
	run := setup.Context{Workspace: workspace, Env: env}
	host, name := run.Host(""), scratch.Name(run.TempDirs()[0])
	host.OS, host.Copied = "darwin", nil
	if p.Name() == policy.ReadOnly {
		host.Scratch = name
	}
	r, err := resolve.Resolve(p, host)
	if err != nil && host.Scratch == "" { // any other fault shows again
		host.Scratch = name
		r, err = resolve.Resolve(p, host)
	}
	if err == nil && r.Cache != "" && !realpath.Exists(r.Cache) {
		host.Scratch, host.NoCache = name, true
		r, err = resolve.Resolve(p, host)
	}
	if err != nil {
		return Bare{}, err
	}
	profile, err := seatbelt.Compile(r, seatbelt.Options{})
	return Bare{profile.Args(argv[0], argv[1:]), toolchain.Plan(r, host, environ.ForCommand(r, env)).Env(), r.Scratch}, err
}

// RemoveScratch deletes a scratch directory, whatever modes the command gave it.
func RemoveScratch(dir string) error { return scratch.Remove(dir) }

// The statuses of sandbox-exec itself, from sysexits.h.
const (
	exitBadProfile = 65
	exitNotApplied = 71 // or the program could not be executed
)

// Interpret tells the failure of executable, a sandbox-exec that ran with
// args, from a command that chose the same status. A fault of the profile or
// the system does not depend on the command, so it shows again with one that
// does nothing.
func Interpret(o protocol.Outcome, executable string, args []string) protocol.Outcome {
	end := slices.Index(args, "--")
	if o.ExitCode != exitBadProfile && o.ExitCode != exitNotApplied || end < 0 {
		return o
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	trial := exec.CommandContext(ctx, executable, append(args[:end+1:end+1], "/usr/bin/true")...)
	trial.Env = []string{}
	out, err := trial.CombinedOutput()
	said, _, _ := strings.Cut(strings.TrimPrefix(string(out), "sandbox-exec: "), "\n")
	// If it got as far as execvp, the sandbox stood and hides the trial's program.
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != o.ExitCode || strings.Contains(said, "execvp") {
		return o
	}
	if o.ExitCode == exitBadProfile {
		return protocol.Refused(fmt.Errorf("this macOS rejects the sandbox's profile: %s: use fewer rules, or report it with the version of macOS", said))
	}
	return protocol.Refused(fmt.Errorf("cannot start the sandbox: %s: inside another sandbox, use --policy external-sandbox", said))
}
