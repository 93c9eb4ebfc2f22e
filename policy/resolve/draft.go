package resolve

import (
	"slices"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

// draft is a resolved policy while its rules are gathered. It does not look at the machine.
type draft struct {
	*policy.Resolved
	// writable are the writable paths so far, but for devices.
	writable []string
	// grants are checked for planted links once all rules are known.
	grants []grant
	// git has found the repositories, if anything is protected.
	git *gitScanner
	// hiddenLinks are the symlinks on the way to hidden paths.
	hiddenLinks []string
	// closedHomes are the homes that are hidden whole.
	closedHomes []string
}

// grant is a path that is opened, as it was named and as it was found.
type grant struct {
	name string
	realpath.Result
}

func newDraft(p policy.Policy, m *machine) (*draft, error) {
	r, err := policy.NewResolved(p)
	if err != nil {
		return nil, err
	}
	r.Workspace = m.workspace.Path
	// Room for the usual run: fresh memory is much of what Resolve costs.
	r.Rules = make(policy.Rules, 0, 40+24*len(m.homes)+len(p.Read)+len(p.Write)+len(p.DenyRead)+len(p.DenyWrite))
	return &draft{Resolved: r}, nil
}

func (d *draft) add(rule policy.Rule) {
	d.Rules.Add(rule)
	if rule.Effect == policy.Writable && rule.Source != policy.FromDevices {
		d.writable = append(d.writable, rule.Path)
	}
}

func (d *draft) noteGrant(name string, at realpath.Result) {
	d.grants = append(d.grants, grant{name, at})
}

// inWritable reports whether p lies in a writable path that is known so far.
func (d *draft) inWritable(p string) bool {
	folded := policy.Fold(p)
	return slices.ContainsFunc(d.writable, func(root string) bool { return policy.Within(folded, policy.Fold(root)) })
}

// userGrants are the paths, but not the globs, that the user has made writable.
func (d *draft) userGrants() (paths []string) {
	for i := range d.Rules {
		if rule := &d.Rules[i]; rule.Effect == policy.Writable && rule.Source == policy.FromUser && rule.Glob == "" {
			paths = append(paths, rule.Path)
		}
	}
	return paths
}

// deniedInside reports whether a rule inside root denies p.
func (d *draft) deniedInside(p, root string) bool {
	return d.Rules.Denies(p, func(rule *policy.Rule) bool { return policy.Within(rule.Path, root) })
}
