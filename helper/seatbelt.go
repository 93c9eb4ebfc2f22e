package helper

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seatbelt"
)

// This file holds what is known of sandbox-exec and needs no Mac to be tested.

// Bare is a command under sandbox-exec, with no helper behind it.
type Bare struct {
	// Args are those of seatbelt.Executable.
	Args, Env []string
	// Scratch, if set, has to be made before the run and removed after it.
	Scratch string
}

// NewBare writes nothing, so it uses the workspace's cache only if that is there,
// and asks the caller for a scratch folder only if the policy cannot do without.
func NewBare(p policy.Policy, workspace string, argv, env []string) (Bare, error) {
	j := job{workspace: workspace, env: env}
	host := policy.Host{OS: "darwin", Workspace: workspace, Env: env}
	name := scratch.Name(j.tempFolders()[0])
	if p.Name() == policy.ReadOnly {
		host.Scratch = name
	}
	r, err := policy.Resolve(p, host)
	if err != nil && host.Scratch == "" { // any other fault shows again
		host.Scratch = name
		r, err = policy.Resolve(p, host)
	}
	if err == nil && r.Cache != "" && !exists(r.Cache) {
		host.Scratch, host.NoCache = name, true
		r, err = policy.Resolve(p, host)
	}
	if err != nil {
		return Bare{}, err
	}
	profile, err := seatbelt.Compile(r, seatbelt.Options{})
	return Bare{profile.Args(argv[0], argv[1:]), r.CommandEnv(), r.Scratch}, err
}

// RemoveScratch deletes a scratch folder, whatever modes the command gave it.
func RemoveScratch(dir string) error { return scratch.Remove(dir) }

// The statuses of sandbox-exec itself, from sysexits.h.
const (
	exitBadProfile = 65
	exitNotApplied = 71 // or the program could not be executed
)

// SeatbeltOutcome tells the failure of executable, a sandbox-exec that ran with
// args, from a command that chose the same status. A fault of the profile or
// the system does not depend on the command, so it shows again with one that
// does nothing.
func SeatbeltOutcome(o Outcome, executable string, args []string) Outcome {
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
		return refused(fmt.Errorf("this macOS rejects the sandbox's profile: %s: use fewer rules, or report it with the version of macOS", said))
	}
	return refused(fmt.Errorf("cannot start the sandbox: %s: inside another sandbox, use --policy external-sandbox", said))
}
