package resolve

import (
	"slices"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

func addWorkspace(m *machine, d *draft) error {
	if d.Policy.Name() != policy.WorkspaceWrite {
		return nil
	}
	d.Rules.Sort()
	if read := d.Decide(policy.Request{Op: policy.Read, Path: d.Workspace}); !read.Allowed {
		return policy.Invalid("workspace %q is inside the hidden path %q: %s", d.Workspace, read.Rule.Path, otherWorkspace)
	}
	if policy.IsKernelPath(d.Workspace) || policy.IsDevicePath(d.Workspace) {
		return policy.Invalid("workspace %q belongs to the kernel: %s", d.Workspace, otherWorkspace)
	}
	d.grants = slices.Insert(d.grants, 0, grant{m.Workspace, m.workspace})
	d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromWorkspace, Path: d.Workspace, Why: policy.InWorkspace.Reason()})
	return nil
}

// addBookkeeping grants each file as a device is granted: it can be opened, and
// that is all. One in a directory that is writable throughout needs no rule.
func addBookkeeping(m *machine, d *draft) error {
	for _, name := range d.Policy.Bookkeeping {
		at := m.Follow(m.absolute(name))
		if !at.IsFile() || policy.IsKernelPath(at.Path) {
			return policy.Invalid("bookkeeping file %q is not a regular file: make it before the run", name)
		}
		if !d.inWritable(at.Path) || policy.WithinAny(at.Path, d.SharedDirs) {
			d.noteGrant(name, at)
			d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromDevices, Path: at.Path, File: true, Why: policy.Bookkeeping.Reason()})
		}
	}
	return nil
}

// checkRoots refuses to write outside the directories that the user's own file lists.
func checkRoots(m *machine, d *draft) error {
	if len(d.Policy.Roots) == 0 {
		return nil
	}
	var roots []string
	for _, root := range d.Policy.Roots {
		roots = append(roots, m.Follow(hostenv.Absolute(root, "/", m.home)).Path)
	}
	paths := []string{d.Workspace}
	for _, rule := range d.Rules {
		if rule.Effect == policy.Writable && rule.Source == policy.FromUser {
			paths = append(paths, rule.Path)
		}
	}
	for _, p := range paths {
		if !policy.WithinAny(p, roots) {
			return policy.Invalid("%q is not under a folder that roots lists in your config: work in one of those, or add it there", p)
		}
	}
	return nil
}

// checkGrants refuses a grant that follows a symlink which an earlier run could
// have planted, unless the link gains nothing.
func checkGrants(m *machine, d *draft) error {
	// An earlier run may have had a wider policy than this one.
	roots := []string{m.Follow("/tmp").Path, policy.SharedMemoryDir}
	if !m.tooWide(d.Workspace) {
		roots = append(roots, d.Workspace)
	}
	for _, g := range d.grants {
		for _, link := range g.Links {
			gains := func(root string) bool {
				return policy.Within(link, root) && (!policy.Within(g.Path, root) || d.deniedInside(g.Path, root))
			}
			// A glob grants only what it matches, and dotfile managers put their links beside that.
			gainsByRule := func(rule policy.Rule) bool {
				return rule.Effect == policy.Writable && rule.Source != policy.FromDevices && rule.Covers(link) && gains(rule.Path)
			}
			if slices.ContainsFunc(roots, gains) || slices.ContainsFunc(d.Rules, gainsByRule) {
				return plantedLink("", g.name, link, g.Path)
			}
		}
	}
	return nil
}

func plantedLink(what, name, link, target string) error {
	return policy.Invalid("%s%q follows the symlink %q, which a sandboxed command could have made: if you trust it, name %q itself", what, name, link, target)
}
