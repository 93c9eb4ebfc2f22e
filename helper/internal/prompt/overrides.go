package prompt

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
)

// Overrides says which denials a person may overrule, and how far an approval reaches.
type Overrides struct {
	// r is the run's policy. wide is the same with a writable workspace, since
	// read-only has no need to find what is protected.
	r, wide *policy.Resolved
	// own are sbx's own files, folded.
	own   []string
	homes []string
}

// Override is a denial that a person may overrule.
type Override struct {
	policy.Request
	// Why words the reason for the denial.
	Why string
	// Scope is what an approval for the rest of the run opens: a directory, or the target alone.
	Scope string
	// guard is the protected path that the target lies in, if any. An approval
	// never reaches into another.
	guard string
	// everyday is set for what --allow-git would allow, which leaves out hooks and settings.
	everyday bool
	// shallow is set if Scope is FOLDER/*, which leaves out dot files and subdirectories.
	shallow bool
}

// NewOverrides prepares for questions about r, which was resolved on host.
func NewOverrides(r *policy.Resolved, host resolve.Host) *Overrides {
	a := &Overrides{r: r, wide: r}
	if p := r.Policy; p.Name() == policy.ReadOnly {
		p.Mode = policy.WorkspaceWrite
		// Where that fails, protected paths are still known by their names.
		if wide, err := resolve.Resolve(p, host); err == nil {
			a.wide = wide
		}
	}
	paths := new(realpath.Cache)
	a.homes = host.Env.Homes(paths)
	own := resolve.OwnFiles(r.Policy, host)
	// A later run may have none of this one's XDG variables.
	for _, home := range a.homes {
		for _, base := range hostenv.OwnBases() {
			own = append(own, hostenv.Env{"HOME=" + home}.Own(base))
		}
	}
	for _, name := range own {
		at := paths.Follow(hostenv.Absolute(name, r.Workspace, host.Env.Home()))
		for _, p := range append(slices.Clone(at.Links), at.Path) {
			a.own = append(a.own, policy.Fold(p))
		}
	}
	return a
}

// For returns the override of a denial, if there can be one.
func (a *Overrides) For(q policy.Request, d policy.Decision) (_ Override, ok bool) {
	override := Override{Request: q, Why: d.Why.String(), Scope: q.Target()}
	switch {
	case d.Flag == "", q.Op == policy.Read, q.Op == policy.Execute, q.Op == policy.SendUDP, q.Op == policy.LookUp:
		return override, false
	case q.Op == policy.ConnectTCP:
		return override, q.Addr.Unmap().IsLoopback() // the socket is tied to that device
	case q.Op == policy.ConnectUnix:
		return override, !a.isOwn(q)
	case q.Op == policy.ConnectProxy && q.Addr.IsValid() && q.Host != q.Addr.Unmap().String():
		// The name is allowed and leads inward, so the question is about the address.
		override.Host = ""
		override.Why, override.Scope = q.Host+" leads there, and "+d.Why.String(), override.Target()
		return override, true
	case !q.Writes():
		return override, true
	}
	wide := a.wide.Decide(q)
	override.everyday = wide.Flag == policy.FlagAllowGit
	noFlagAllows := !wide.Allowed && wide.Flag == ""
	linkInRepository := override.everyday && q.Op == policy.Move
	if noFlagAllows || linkInRepository || a.isOwn(q) || a.isClosed(q) {
		return override, false
	}
	override.guard = guardedName(q.Path)
	if rule := wide.Rule; rule != nil && rule.Effect.Denies() && len(rule.Path) >= len(override.guard) {
		override.guard, override.Why = rule.Path, rule.Why.String()
	}
	if q.Op == policy.Move && realpath.Exists(q.Path+"/.git") {
		override.guard = q.Path + "/.git" // elsewhere its hooks could be changed
	}
	switch dir, name := path.Dir(q.Path), path.Base(q.Path); {
	case len(dir) < len(override.guard):
	case dir != "/" && !slices.ContainsFunc(a.homes, func(home string) bool { return policy.Within(home, dir) }):
		override.Scope = dir
	case name[0] != '.':
		// The home directory is too much to open for the sake of one file.
		override.Scope, override.shallow = path.Join(dir, "*"), true
	}
	return override, true
}

// isOwn reports a change to sbx's own files, or to the way there.
func (a *Overrides) isOwn(q policy.Request) bool {
	folded := policy.Fold(q.Path)
	return slices.Contains(strings.Split(folded, "/"), ".sbx.toml") || slices.ContainsFunc(a.own, func(own string) bool {
		return policy.Within(folded, own) || q.Op != policy.Mkdir && policy.Within(own, folded)
	})
}

// isClosed reports a write that would do more than its question says: show a
// secret, move a rule's path, or reach the kernel or a device.
func (a *Overrides) isClosed(q policy.Request) bool {
	movesRule := q.Op == policy.Move && a.wide.DeniesBeneath(q.Path)
	// An approval opens a part of the closed home as --write would.
	read := a.r.Decide(policy.Request{Op: policy.Read, Path: q.Path})
	isSecret := !read.Allowed && read.Why.Cause != policy.ClosedHome
	return isSecret || movesRule || policy.IsKernelPath(q.Path) || policy.IsDevicePath(q.Path)
}

// guardedName returns the innermost part of p that --write on its directory would
// protect, or "".
func guardedName(p string) string {
	for ; p != "/"; p = path.Dir(p) {
		if resolve.IsProtectedName(path.Base(p)) {
			return p
		}
	}
	return ""
}

// Covers reports whether an answer to a, for the rest of the run, is also one to other.
func (a Override) Covers(other Override) bool {
	switch {
	case other.Verb() != a.Verb() || !a.SameGuard(other):
		return false
	case !a.Writes() || a.shallow:
		return other.Scope == a.Scope && other.shallow == a.shallow
	}
	return policy.Within(other.Path, a.Scope)
}

// SameGuard reports whether two targets lie in the same protected path, or both in none.
func (a Override) SameGuard(other Override) bool {
	return a.guard == other.guard && a.everyday == other.everyday
}
