//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"fmt"
	"os"
	"syscall"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
)

// resolve binds the policy to this machine, and makes the cache and the scratch
// folder if it needs them. The caller removes the scratch folder.
func (j *job) resolve() (*policy.Resolved, error) {
	for temps := j.tempFolders(); ; {
		r, err := j.bind(scratch.Name(temps[0]))
		if err != nil {
			return nil, err
		}
		if r.Scratch != "" {
			err = scratch.Make(r.Scratch)
		}
		if err == nil {
			furnish(r, temps[0])
			return r, nil
		} else if temps = temps[1:]; len(temps) == 0 {
			return nil, fmt.Errorf("make a scratch folder: %w: point TMPDIR at a writable folder", err)
		}
	}
}

// bind resolves the policy, with the caches in the scratch folder if their own cannot be written.
func (j *job) bind(scratch string) (*policy.Resolved, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find sbx's own binary: %w: sbx needs /proc mounted", err)
	}
	host := policy.Host{Workspace: j.workspace, Env: j.env, Self: self, Scratch: scratch}
	r, err := policy.Resolve(j.policy, host)
	if host.NoCache = err == nil && r.Cache != "" && !usableFolder(r.Cache); host.NoCache {
		return policy.Resolve(j.policy, host)
	}
	return r, err
}

func usableFolder(dir string) bool {
	const writeAndSearch = 3
	return syscall.Access(dir, writeAndSearch) == nil || os.MkdirAll(dir, 0o700) == nil && syscall.Access(dir, writeAndSearch) == nil
}
