package resolve

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
)

// systemTrees hold the system's programs and settings at every depth.
var systemTrees = []string{
	"/bin", "/boot", "/etc", "/lib", "/lib64", "/sbin", "/var/lib", "/var/spool", "/var/log", "/opt/homebrew",
	"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/include", "/usr/share",
	"/usr/local/bin", "/usr/local/sbin", "/usr/local/lib", "/usr/local/etc", "/usr/local/include", "/usr/local/share",
	"/System", "/Library", "/Applications", "/private/etc",
}

// CheckUnnamed refuses a workspace that nobody named, which is only where a
// command happened to start, if taking it for the project would lift a protection.
// What Check reports is left to Check.
func CheckUnnamed(p policy.Policy, h Host) error {
	if !p.Confines() {
		return nil
	}
	m, err := inspect(p, h, 0)
	if err != nil {
		return nil //nolint:nilerr // the run reports it, and logs it
	}
	where := ""
	writes := p.Name() == policy.WorkspaceWrite
	if writes || p.ClosesHome() {
		where = m.privatePlace()
	}
	for _, find := range []func(policy.Policy) string{m.systemPlace, m.placeOnPath, m.protectedPlace} {
		if writes && where == "" {
			where = find(p)
		}
	}
	if where == "" {
		return nil
	}
	return policy.Invalid("nobody named the workspace, and %q is %s: change to the project's folder, or name one with --workspace or SBX_WORKSPACE", m.workspace.Path, where)
}

// privatePlace words where the workspace is, if that is a part of the home which is no project.
func (m *machine) privatePlace() string {
	dir := m.workspace.Path
	for _, home := range m.homes {
		rest, inside := strings.CutPrefix(dir, home+"/")
		first, _, _ := strings.Cut(rest, "/")
		if !inside || !m.isPrivate(home) || first[0] != '.' && !slices.Contains(personalDirs, first) {
			continue
		}
		if top := m.workTreeOf(dir, home); top == "" || m.isPersonal(top) {
			return "in ~/" + first + ", and in no repository of its own"
		}
	}
	return ""
}

func (m *machine) systemPlace(policy.Policy) string {
	dir := m.workspace.Path
	if slices.Contains(systemDirs, dir) || m.workspace.IsSticky() {
		return "a system folder"
	}
	// A service's home, and its checkouts, often lie in /var/lib.
	if slices.ContainsFunc(m.homes, func(home string) bool { return m.isPrivate(home) && policy.Within(dir, home) }) {
		return ""
	}
	for _, tree := range systemTrees {
		if policy.Within(dir, tree) && m.workTreeOf(dir, tree) == "" {
			return "in the system folder " + tree
		}
	}
	return ""
}

func (m *machine) placeOnPath(policy.Policy) string {
	dir := m.workspace.Path
	for entry := range strings.SplitSeq(m.Env.Get("PATH"), ":") {
		if !path.IsAbs(entry) {
			continue // it is wherever a command is
		}
		// Dotfile managers link ~/bin, and keep its name. Following every entry would cost every start.
		if entry = path.Clean(entry); strings.Contains(dir+"/", "/"+path.Base(entry)+"/") {
			entry = m.Follow(entry).Path
		}
		if dir == entry || policy.Within(dir, entry) && slices.Contains(programDirs, path.Base(entry)) {
			return "on PATH, so its files run outside the sandbox"
		}
	}
	return ""
}

// protectedPlace words the protected path that the workspace lies in, if any. A
// grant lifts the rules above it, and the defaults are placed by the workspace's top.
func (m *machine) protectedPlace(p policy.Policy) string {
	dir := m.workspace.Path
	top := m.workTreeOf(dir, "/")
	if !p.Waives(policy.Protect) {
		// Above a work tree of its own the name means nothing: agents keep theirs in .claude/worktrees.
		for at := dir; at != "/" && at != top; at = path.Dir(at) {
			isBare := strings.HasSuffix(at, ".git") && m.Lstat(at+"/HEAD").IsFile()
			if isBare || IsProtectedName(path.Base(at)) {
				return "in the protected path " + asName(at)
			}
		}
	}
	inProject := top != "" && top != dir && !m.tooWide(top) && !m.Follow(top).IsSticky()
	if !inProject && len(p.DenyWrite) == 0 {
		return ""
	}
	p.AllowGit = false
	d, err := newDraft(p, m)
	if err != nil || addUserRules(m, d) != nil {
		return "" // the run reports it
	}
	if inProject {
		// The rules of a run at the top show what git and other tools run from here.
		project := *m
		project.Workspace, project.workspace, d.Workspace = top, m.Follow(top), top
		if addWorkspace(&project, d) != nil || protectDefaults(&project, d) != nil {
			return "" // likewise, if it bears on this directory
		}
	}
	d.Rules.Sort()
	if write := d.Decide(policy.Request{Op: policy.Write, Path: dir + "/-"}); write.Rule != nil && write.Rule.Effect == policy.Protected {
		return "protected (" + write.Why.String() + ")"
	}
	return ""
}
