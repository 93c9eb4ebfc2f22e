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
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find sbx's own binary: %w: sbx needs /proc mounted", err)
	}
	host := policy.Host{Workspace: j.workspace, Env: j.env, Self: self}
	for temps := j.tempFolders(); ; {
		host.Scratch = scratch.Name(temps[0])
		r, err := policy.Resolve(j.policy, host)
		switch {
		case err != nil:
			return nil, err
		case r.Cache != "" && !usableFolder(r.Cache):
			host.NoCache = true
			continue
		case r.Scratch == "":
			furnish(r, temps[0])
			return r, nil
		}
		if err = scratch.Make(r.Scratch); err == nil {
			furnish(r, temps[0])
			return r, nil
		} else if temps = temps[1:]; len(temps) == 0 {
			return nil, fmt.Errorf("make a scratch folder: %w: point TMPDIR at a writable folder", err)
		}
	}
}

func usableFolder(dir string) bool {
	const writeAndSearch = 3
	return syscall.Access(dir, writeAndSearch) == nil || os.MkdirAll(dir, 0o700) == nil && syscall.Access(dir, writeAndSearch) == nil
}
