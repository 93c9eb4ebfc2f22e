// Package setup does what comes before a sandbox is made: it resolves the policy
// with what package toolchain knows, makes the run's directories, and opens its audit log.
package setup

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/sbx/sbx/helper/internal/audit"
	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
	"github.com/sbx/sbx/policy/toolchain"
	"github.com/sbx/sbx/policy/toolconfig"
)

// Context is where a run takes place.
type Context struct {
	// Workspace is an absolute path.
	Workspace string
	// Env is the helper's environment.
	Env hostenv.Env
}

// Host describes the run to package resolve. It leaves Self empty.
func (c Context) Host(scratch string) resolve.Host {
	return resolve.Host{
		Workspace: c.Workspace, Env: c.Env, Scratch: scratch, Nested: nested(), Toolchains: toolchain.Installed,
		Copied: func(*toolconfig.Settings) {},
	}
}

// TempDirs are where a scratch directory may go, best first.
func (c Context) TempDirs() []string { return scratch.TempDirs(c.Env, c.Workspace) }

// ResolveDry resolves p as a run would, and makes nothing.
func (c Context) ResolveDry(p policy.Policy) (*policy.Resolved, error) {
	host := c.Host(c.TempDirs()[0] + "/sbx-scratch")
	host.Self, _ = os.Executable() // a run is refused without it
	return resolve.Resolve(p, host)
}

// OpenAudit opens the policy's audit log, and writes the run's first line. It
// returns nil if there is no log. No line will show a secret of the helper's
// environment, or of these further variables.
func (c Context) OpenAudit(p policy.Policy, argv, variables []string) (*audit.Log, error) {
	if p.Audit == "" {
		return nil, nil
	}
	path, err := resolve.AuditPath(p, c.Host(""))
	if err != nil {
		return nil, err
	}
	log, err := audit.Open(path, environ.Secrets(p, slices.Concat(c.Env, variables, os.Environ())))
	if err != nil {
		return nil, err
	}
	dir, _ := realpath.Absolute(".") // it is "" if it has been removed
	return log, log.Start(audit.Run{
		Policy: p, Workspace: c.Workspace, Dir: dir, Argv: argv, PID: os.Getpid(), UID: os.Getuid(), Complete: HasBroker(p),
	})
}

// HasBroker reports whether a run under p can see each program that starts, and each denial.
func HasBroker(p policy.Policy) bool { return p.Confines() && runtime.GOOS == "linux" }

// Self returns the path of sbx's own binary.
func Self() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("find sbx's own binary: %w: sbx needs /proc mounted", err)
	}
	return self, nil
}
