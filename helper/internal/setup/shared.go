//go:build darwin || (linux && (amd64 || arm64))

package setup

import (
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// NewSharedScratch makes a scratch directory for several commands. It goes into
// /var/tmp, which no policy grants by default, so that other sandboxes cannot
// write it. Its path is also short enough for a socket's.
func (c Context) NewSharedScratch() (string, error) {
	const apart = "/var/tmp"
	if usableDir(apart) {
		c.Env = hostenv.Env{"TMPDIR=" + apart}
	}
	dir, err := c.newScratch()
	if err == nil {
		scratch.Sweep(path.Dir(dir), scratchSweepBudget)
	}
	return dir, err
}

func (c Context) newScratch() (dir string, err error) {
	for _, temp := range c.TempDirs() {
		if temp, err = realpath.Existing(temp); err != nil {
			continue
		}
		dir = scratch.Name(temp)
		if err = os.Mkdir(dir, 0o700); err == nil {
			return dir, nil
		}
	}
	return "", noScratch(err)
}

// FillShared checks p against this machine, and seeds the caches. It comes
// before any command that shares dir, which could plant links there.
func (c Context) FillShared(p policy.Policy, dir string) (*policy.Resolved, error) {
	run, err := c.resolveShared(p, dir)
	if err == nil {
		run, err = c.withToolchains(run, true)
	}
	return run.Policy, err
}

// PrepareShared is Prepare for a command whose scratch directory, dir, outlives it.
func (c Context) PrepareShared(p policy.Policy, dir string) (Prepared, error) {
	run, err := c.resolveShared(p, dir)
	if err != nil {
		return Prepared{}, err
	}
	// A cache in dir has been seeded, and may be a link by now.
	r := run.Policy
	ready, err := c.withToolchains(run, r.Cache != "")
	if err != nil {
		return Prepared{}, err
	}
	if r.MayCreate(dir + "/file") {
		ready.Env = ready.Env.With("TMPDIR=" + dir)
	}
	if r.Scratch = ""; len(p.Credentials)+len(run.Tools.Logins) > 0 { // each run has certificates of its own
		r.Scratch, err = c.newScratch()
	}
	return ready, err
}

func (c Context) resolveShared(p policy.Policy, dir string) (Prepared, error) {
	// Commands can remove the directory, and put something else in its place.
	_ = os.Mkdir(dir, 0o700)
	run, err := c.Resolve(p, dir)
	if err != nil {
		return Prepared{}, err
	}
	r := run.Policy
	var st unix.Stat_t
	isOwnDir := unix.Lstat(dir, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR && int(st.Uid) == os.Geteuid()
	if leadsElsewhere := r.Scratch != "" && r.Scratch != dir; !isOwnDir || leadsElsewhere {
		return Prepared{}, fmt.Errorf("the scratch folder %q has been replaced: remove it, or start a new session", dir)
	}
	scratch.Hold(dir)
	return run, nil
}
