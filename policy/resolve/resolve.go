// Package resolve binds a policy to this machine: it turns the user's paths and
// sbx's defaults into rules about real paths.
//
// It lists the top of each writable directory and reads git's settings. It never
// walks a tree, and it writes nothing. It has no compatibility promise.
package resolve

import (
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/toolconfig"
)

// Host is what Resolve needs to know about a run.
type Host struct {
	// OS is a value of runtime.GOOS. Empty means this system.
	OS string
	// Workspace is an absolute path.
	Workspace string
	// Env is the environment that the helper got.
	Env hostenv.Env
	// Self is the path of sbx's own binary, if there is one.
	Self string
	// Scratch is a private directory for this run. It need not exist yet, and
	// the caller has to make it only if Resolved.Scratch is set.
	Scratch string
	// NoCache puts the caches in Scratch, for a home that is not writable.
	NoCache bool
	// NoTemp makes Scratch the TMPDIR, where the workspace's own cannot be made.
	NoTemp bool
	// Nested is set inside another sbx.
	Nested bool
	// Toolchains, if set, proposes the paths that stay readable in a closed
	// home. It gets the rules so far. Resolve vets each path, so none can open a secret.
	Toolchains func(*policy.Resolved, Host) []string
	// Copied, if set, has tools' settings copied without their secrets. It gets what the caller has to write.
	Copied func(*toolconfig.Settings)
	// ToolSettings is that too, in the Host that Toolchains gets.
	ToolSettings *toolconfig.Settings
}

// Check reports what is wrong with p or the workspace, at a small part of the
// cost of Resolve. Resolve can still find faults that Check does not.
func Check(p policy.Policy, h Host) error {
	_, err := inspect(p, h, 0)
	return err
}

// Resolve binds a confining policy to this machine.
func Resolve(p policy.Policy, h Host) (*policy.Resolved, error) {
	const usualPaths = 100
	m, err := inspect(p, h, usualPaths)
	if err != nil {
		return nil, err
	}
	if !p.Confines() {
		return nil, policy.Invalid("%s has no rules to resolve", p.Mode)
	}
	d, err := newDraft(p, m)
	if err != nil {
		return nil, err
	}
	// Each step may rely on the rules of those before it.
	for _, step := range []func(*machine, *draft) error{
		hideDefaults,
		hideJournal,
		addUserRules,
		addSockets,
		addWorkspace,
		addTemp,
		addBookkeeping,
		copyToolSettings,
		protectDefaults,
		maskGitTokens,
		hideHome,
		hideMissing,
		checkRoots,
		addDevices,
		addMountAliases,
		checkGrants,
	} {
		if err := step(m, d); err != nil {
			return nil, err
		}
	}
	return d.Resolved, nil
}
