package policy

import (
	"path"
	"strings"

	"github.com/sbx/sbx/policy/autorun"
)

// At the top of a writable directory, rules protect what other programs run unasked. Further
// down no rule can, since the tree is never walked, so there they are known by name. That is a
// guard: the floor may grant the directory, and a command that races the broker gets past.
//
// Unpacking and cloning make such names too. So the guard holds only for what was there
// before the run: an older repository, or the settings of an older directory.

// settings is a path that some program runs or obeys.
type settings struct {
	path string
	// owner is the repository or the directory that has them.
	owner string
	kind  autorun.Kind
}

// holder is the directory whose settings these are, which for git lies above the owner.
func (s settings) holder() string {
	if s.kind == autorun.Git {
		return path.Dir(s.owner)
	}
	return s.owner
}

// SettingsOwner returns the path of which Request.NewOwner speaks, or "" if no decision about p depends on that.
func (r *Resolved) SettingsOwner(p string) string {
	if findSettings(p, 0).kind == autorun.None { // for most paths this spares the search for the rule
		return ""
	}
	return r.guardedSettings(p, r.Rules.highest(p, Readable)).owner
}

// guardedSettings returns those that p is part of, unless the rule that decides p names them.
func (r *Resolved) guardedSettings(p string, grant *Rule) settings {
	if grant == nil || grant.Effect != Writable {
		return settings{}
	}
	holdsProjects := grant.Source == FromWorkspace || grant.Source == FromUser
	if !holdsProjects || r.NoSettingsGuard || r.Policy.Waives(Protect) {
		return settings{}
	}
	s := findSettings(p, len(grant.Path))
	if namedByGlob := s.kind != autorun.None && grant.Glob != "" && !grant.Covers(s.holder()); namedByGlob {
		return settings{}
	}
	return s
}

// guardSettings turns a decision that allows q into a denial, if q changes settings that are to stay as they are.
func (r *Resolved) guardSettings(q Request, d Decision) Decision {
	// Build tools remove whole trees, and make them writable first. What a rename
	// or a link takes elsewhere, though, could be changed there.
	removes := (q.Op == Remove || q.Op == SetMetadata) && q.Via == Directly
	if !d.Allowed || !q.Writes() || q.NewOwner || removes {
		return d
	}
	s := r.guardedSettings(q.Path, d.Rule)
	if startsRepository := q.Op == Mkdir && s.path == s.owner; s.kind == autorun.None || startsRepository {
		return d
	}
	why, lift := ProtectedFor(s.kind).Reason(), q.Path
	if s.kind == autorun.Git {
		why = GitSettings.Reason()
		if strings.HasPrefix(path.Base(s.path), "config") {
			lift = s.owner // git replaces the file by way of a lock file
		}
	}
	return Decision{Rule: &Rule{Effect: Protected, Path: s.path, Why: why}, Why: why, Flag: FlagWrite, Value: lift}
}

// ProtectedFor is the cause that protects what a kind of program loads.
func ProtectedFor(kind autorun.Kind) Cause {
	return [...]Cause{autorun.Git: Repository, autorun.Sbx: OwnFile, autorun.Agent: AgentSettings, autorun.Editor: EditorSettings}[kind]
}

// findSettings returns the outermost settings among the names that follow p[:start].
func findSettings(p string, start int) settings {
	inPackages := false
	for end := start; end < len(p); {
		from := end
		end = nameEnd(p, from)
		name, last := strings.TrimPrefix(p[from:end], "/"), end == len(p)
		// Package managers write over what they unpacked before, and nobody opens that as a project.
		inPackages = inPackages || name == "node_modules"
		if !last && !strings.Contains(name, ".") {
			continue
		}
		name = Fold(name)
		switch kind := autorun.KindOf(name); {
		case kind == autorun.Git && last:
			return settings{p, p, kind} // a file here says where the repository is
		case strings.HasSuffix(name, ".git"): // a bare repository too
			if s := findGitSettings(p, end); s.kind != autorun.None {
				return s
			}
		case name == ".claude" && strings.HasPrefix(p[end:], "/worktrees/"): // these are working trees
		case kind != autorun.None && !inPackages:
			return settings{p[:end], path.Dir(p[:end]), kind}
		}
	}
	return settings{}
}

// findGitSettings looks in the git directory p[:start], and in those that it keeps
// for submodules and worktrees. See gitrepository-layout(5).
func findGitSettings(p string, start int) settings {
	nested := false
	for end := start; end < len(p); {
		from := end
		end = nameEnd(p, from)
		switch Fold(p[from+1 : end]) {
		case "config", "config.lock", "config.worktree", "config.worktree.lock", "hooks", "commondir", "gitdir":
			return settings{p[:end], p[:from], autorun.Git}
		case "modules", "worktrees":
			nested, end = true, nameEnd(p, end) // its own name may be any
		case "refs", "logs", "objects":
			return settings{} // a branch may well be called config
		default:
			if !nested { // a submodule's name can hold slashes
				return settings{}
			}
		}
	}
	return settings{}
}

// nameEnd returns where the name ends that follows the slash at p[at].
func nameEnd(p string, at int) int {
	if at+1 < len(p) {
		if i := strings.IndexByte(p[at+1:], '/'); i >= 0 {
			return at + 1 + i
		}
	}
	return len(p)
}
