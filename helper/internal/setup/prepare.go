//go:build darwin || (linux && (amd64 || arm64))

package setup

import (
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/cache"
	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/resolve"
	"github.com/sbx/sbx/policy/toolchain"
	"github.com/sbx/sbx/policy/toolconfig"
)

// The sizes of a temp directory's own listing up to which every run sweeps it.
// Runs that make no scratch directory are the ones that have to start fastest.
const (
	sweepBudget        = 4 << 10
	scratchSweepBudget = 256 << 10
)

// Prepared is a run whose directories are there. The caller removes Policy.Scratch, if that is set.
type Prepared struct {
	Policy *policy.Resolved
	// Env is the command's environment.
	Env hostenv.Env
	// Tools has the logins that the proxy holds for the user's tools.
	Tools *toolconfig.Settings
}

// Prepare binds p to this machine, and makes the cache and the scratch directory if it needs them.
func (c Context) Prepare(p policy.Policy) (Prepared, error) {
	var failed error
	for _, temp := range c.TempDirs() {
		run, err := c.Resolve(p, scratch.Name(temp))
		if err != nil {
			return Prepared{}, err
		}
		if r := run.Policy; r.Scratch == "" {
			scratch.Sweep(temp, sweepBudget)
		} else if failed = scratch.Make(r.Scratch); failed != nil {
			continue
		} else {
			scratch.Sweep(path.Dir(r.Scratch), scratchSweepBudget)
		}
		return c.withToolchains(run, true)
	}
	return Prepared{}, noScratch(failed)
}

func noScratch(err error) error {
	return fmt.Errorf("make a scratch folder: %w: point TMPDIR at a writable folder", err)
}

// UsesProxy reports whether the command needs the proxy, if only for a login.
func (run Prepared) UsesProxy() bool {
	return run.Policy.Policy.UsesProxy() || len(run.Tools.Logins) > 0
}

func (c Context) withToolchains(run Prepared, seed bool) (Prepared, error) {
	r, host := run.Policy, c.Host("")
	host.ToolSettings = run.Tools
	tools := toolchain.Plan(r, host, environ.ForCommand(r, c.Env))
	if seed {
		cache.Seed(r, tools.Seeds)
	}
	run.Env = tools.Env()
	return run, cache.WriteSettings(r, run.Tools)
}

// Resolve resolves p, with the scratch directory in place of a cache or a TMPDIR that cannot be made.
func (c Context) Resolve(p policy.Policy, scratchDir string) (run Prepared, err error) {
	host := c.Host(scratchDir)
	if host.Self, err = Self(); err != nil {
		return run, err
	}
	host.Copied = func(s *toolconfig.Settings) { run.Tools = s }
	r, err := resolve.Resolve(p, host)
	if err != nil {
		return run, err
	}
	host.NoCache = lacksCache(r, run.Tools)
	host.NoTemp = !host.NoCache && r.KeptTemp != "" && !scratch.MakeKept(r.KeptTemp)
	if host.NoCache || host.NoTemp {
		r, err = resolve.Resolve(p, host)
	}
	run.Policy = r
	return run, err
}

// lacksCache reports a run that has to write the workspace's cache, or beside it, and cannot.
func lacksCache(r *policy.Resolved, tools *toolconfig.Settings) bool {
	needed := r.Cache != "" || r.PersistentCache != "" && tools.Dir != ""
	return needed && !usableDir(r.PersistentCache)
}

// usableDir makes dir if it is missing, and reports whether it can be written.
func usableDir(dir string) bool {
	writable := func() bool { return unix.Access(dir, unix.W_OK|unix.X_OK) == nil }
	return writable() || os.MkdirAll(dir, 0o700) == nil && writable()
}
