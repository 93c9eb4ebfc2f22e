package policy

import (
	"path"
	"slices"
	"strings"
)

// Appeals says which denials a person may overrule, and how far an approval reaches.
type Appeals struct {
	// r is the run's policy. wide is the same with a writable workspace, since
	// read-only has no need to find what is protected.
	r, wide *Resolved
	// own are sbx's own files, folded.
	own   []string
	homes []string
}

// Appeal is a denial that a person may overrule.
type Appeal struct {
	Request
	// Why is the reason for the denial.
	Why string
	// Scope is what an approval for the rest of the run opens: a folder, or the target alone.
	Scope string
	// guard is the protected path that the target lies in, if any. An approval
	// never reaches into another.
	guard string
	// everyday is set for what --allow-git would allow, which leaves out hooks and settings.
	everyday bool
	// shallow is set if Scope is FOLDER/*, which leaves out dot files and subfolders.
	shallow bool
}

// Appeals prepares for questions. self is the path of sbx's binary.
func (r *Resolved) Appeals(self string) *Appeals {
	a := &Appeals{r: r, wide: r}
	if p := r.Policy; p.Name() == ReadOnly {
		p.Mode = WorkspaceWrite
		// Where that fails, protected paths are still known by their names.
		if wide, err := Resolve(p, Host{Workspace: r.Workspace, Env: r.env, Self: self, Scratch: r.Scratch}); err == nil {
			a.wide = wide
		}
	}
	b := withHomes(r.env)
	a.homes = b.homes
	own := append([]string{self, serverBeside(self), r.Policy.Audit}, r.Policy.Settings...)
	for _, folder := range ownFolders {
		own = append(own, b.ownFolder(folder.variable, folder.inHome))
		for _, home := range b.homes {
			own = append(own, home+"/"+folder.inHome+"/sbx")
		}
	}
	for _, name := range slices.DeleteFunc(own, func(name string) bool { return name == "" }) {
		at := b.trace(absolute(name, r.Workspace, b.home))
		for _, p := range append(slices.Clone(at.links), at.path) {
			a.own = append(a.own, Fold(p))
		}
	}
	return a
}

// For returns the appeal against a denial, if there can be one.
func (a *Appeals) For(q Request, d Decision) (_ Appeal, ok bool) {
	appeal := Appeal{Request: q, Why: d.Why, Scope: q.Target()}
	switch {
	case d.Flag == "", q.Op == Read, q.Op == Execute, q.Op == SendUDP:
		return appeal, false
	case q.Op == ConnectTCP:
		return appeal, q.Addr.Unmap().IsLoopback() // the socket is tied to that device
	case q.Op == ConnectUnix:
		return appeal, !a.isOwn(q)
	case q.Op == ConnectProxy && q.Addr.IsValid() && q.Host != q.Addr.Unmap().String():
		// The name is allowed and leads inward, so the question is about the address.
		appeal.Host = ""
		appeal.Why, appeal.Scope = q.Host+" leads there, and "+d.Why, appeal.Target()
		return appeal, true
	case q.Verb() != "write":
		return appeal, true
	}
	wide := a.wide.Decide(q)
	appeal.everyday = wide.Flag == "--allow-git"
	if !wide.Allowed && wide.Flag == "" || appeal.everyday && q.Op == Move || a.isOwn(q) || a.isClosed(q) {
		return appeal, false
	}
	appeal.guard = guardedName(q.Path)
	if rule := wide.Rule; rule != nil && rule.Effect.Denies() && len(rule.Path) >= len(appeal.guard) {
		appeal.guard, appeal.Why = rule.Path, rule.Why
	}
	if q.Op == Move && exists(q.Path+"/.git") {
		appeal.guard = q.Path + "/.git" // elsewhere its hooks could be changed
	}
	switch dir, name := path.Dir(q.Path), path.Base(q.Path); {
	case len(dir) < len(appeal.guard):
	case dir != "/" && !slices.ContainsFunc(a.homes, func(home string) bool { return Within(home, dir) }):
		appeal.Scope = dir
	case name[0] != '.':
		// The home folder is too much to open for the sake of one file.
		appeal.Scope, appeal.shallow = path.Join(dir, "*"), true
	}
	return appeal, true
}

// isOwn reports a change to sbx's own files, or to the way there.
func (a *Appeals) isOwn(q Request) bool {
	folded := Fold(q.Path)
	return slices.Contains(strings.Split(folded, "/"), ".sbx.toml") || slices.ContainsFunc(a.own, func(own string) bool {
		return Within(folded, own) || q.Op != Mkdir && Within(own, folded)
	})
}

// isClosed reports a write that would do more than its question says: show a
// secret, move a rule's path, or reach the kernel or a device.
func (a *Appeals) isClosed(q Request) bool {
	var b builder
	return !a.r.decideRead(q.Path).Allowed || q.Op == Move && a.wide.DeniesBeneath(q.Path) || b.isKernelPath(q.Path) || b.isDevice(q.Path)
}

// guardedName returns the innermost part of p that --write on its folder would
// protect, or "".
func guardedName(p string) string {
	for ; p != "/"; p = path.Dir(p) {
		name := Fold(path.Base(p))
		if slices.ContainsFunc(protectedAtTop, func(list pathList) bool { return slices.Contains(list.paths, name) }) {
			return p
		}
	}
	return ""
}

// Covers reports whether an answer to a, for the rest of the run, is also one to other.
func (a Appeal) Covers(other Appeal) bool {
	switch {
	case other.Verb() != a.Verb() || !a.SameGuard(other):
		return false
	case a.Verb() != "write" || a.shallow:
		return other.Scope == a.Scope && other.shallow == a.shallow
	}
	return Within(other.Path, a.Scope)
}

// AfterName judges an address that a host resolved to, once a person has
// approved the name: as if the allowlist had it.
func (a *Appeals) AfterName(q Request) Decision {
	hosts, _ := parseHosts([]string{hostFlag(q.Host, q.Port)}) // with none, it stays denied
	return (&Resolved{hosts: slices.Concat(a.r.hosts, hosts)}).decideHost(q)
}

// SameGuard reports whether two targets lie in the same protected path, or both in none.
func (a Appeal) SameGuard(other Appeal) bool {
	return a.guard == other.guard && a.everyday == other.everyday
}
