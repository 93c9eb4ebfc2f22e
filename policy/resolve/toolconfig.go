package resolve

import (
	"path"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/toolconfig"
)

// CopiesSuffix names the directory beside a workspace's cache that holds the copies of
// tools' settings. Commands cannot write there.
const CopiesSuffix = ".settings"

// copyToolSettings hides the tools' settings files that hold a secret, and opens their copies.
func copyToolSettings(m *machine, d *draft) error {
	if m.Copied == nil {
		return nil
	}
	s := toolconfig.Plan(d.Resolved, toolconfig.Host{OS: m.OS, Env: m.Env, Paths: m.Cache, Lacks: m.lacks, Parent: func() string {
		if d.PersistentCache == "" { // there is a scratch directory in its place
			return d.Scratch + "/settings"
		}
		return m.Follow(d.PersistentCache + CopiesSuffix).Path
	}})
	for _, at := range s.Hidden {
		if !d.Policy.NoDefaultHidden {
			hide(d, at, "settings that hold a secret are", false)
		}
	}
	if s.Dir != "" && d.PersistentCache != "" {
		if s.Denied {
			d.add(policy.Rule{Effect: policy.Hidden, Path: path.Dir(s.Dir), Why: policy.Secret.With("other runs' copies of settings are")})
		}
		d.add(policy.Rule{Effect: policy.Readable, Path: s.Dir, Why: policy.SettingsCopy.Reason()})
	}
	m.ToolSettings = s
	m.Copied(s)
	if len(s.Logins) > 0 && d.Scratch == "" { // for the proxy's certificates
		return addScratch(m, d, false)
	}
	return nil
}
