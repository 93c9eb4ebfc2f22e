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
}

// Prepare binds p to this machine, and makes the cache and the scratch directory if it needs them.
func (c Context) Prepare(p policy.Policy) (Prepared, error) {
	var failed error
	for _, temp := range c.TempDirs() {
		r, err := c.Resolve(p, scratch.Name(temp))
		if err != nil {
			return Prepared{}, err
		}
		if r.Scratch == "" {
			scratch.Sweep(temp, sweepBudget)
		} else if failed = scratch.Make(r.Scratch); failed != nil {
			continue
		} else {
			scratch.Sweep(path.Dir(r.Scratch), scratchSweepBudget)
		}
		return c.withToolchains(r, true), nil
	}
	return Prepared{}, noScratch(failed)
}

func noScratch(err error) error {
	return fmt.Errorf("make a scratch folder: %w: point TMPDIR at a writable folder", err)
}

func (c Context) withToolchains(r *policy.Resolved, seed bool) Prepared {
	tools := toolchain.Plan(r, c.Host(""))
	if seed {
		cache.Seed(r, tools.Seeds)
	}
	return Prepared{r, tools.Env(environ.ForCommand(r, c.Env))}
}

// Resolve resolves p, with the caches in the scratch directory if their own cannot be made.
func (c Context) Resolve(p policy.Policy, scratch string) (r *policy.Resolved, err error) {
	host := c.Host(scratch)
	if host.Self, err = Self(); err != nil {
		return nil, err
	}
	r, err = resolve.Resolve(p, host)
	if host.NoCache = err == nil && r.Cache != "" && !usableDir(r.Cache); host.NoCache {
		return resolve.Resolve(p, host)
	}
	return r, err
}

// usableDir makes dir if it is missing, and reports whether it can be written.
func usableDir(dir string) bool {
	writable := func() bool { return unix.Access(dir, unix.W_OK|unix.X_OK) == nil }
	return writable() || os.MkdirAll(dir, 0o700) == nil && writable()
}
