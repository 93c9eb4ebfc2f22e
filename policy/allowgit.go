package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	// gitSettings are the entries of a git folder that make git run something,
	// or send it to another folder for its settings.
	gitSettings = "{config*,hooks,commondir,gitdir}"

	whyGitSettings   = "git's settings and hooks stay read-only"
	whyNewRepository = "git would run a new repository's settings, once the index names it"
)

// repository is a working tree and its git folders, which differ for a linked worktree.
type repository struct {
	tree, gitDir, common string
	found                origin
}

// origin is how a repository was found. It bounds what AllowGit opens outside
// the granted folders, since an earlier run could have written the way to it.
type origin uint8

const (
	// asSubmodule is named by a file that may name any folder, or lies around another: it opens nothing outside.
	asSubmodule origin = iota
	// atGrant holds a granted folder, or lies directly in one: it opens what is in its own tree.
	atGrant
	// atWorkspace is the workspace's own, whose .git may point anywhere.
	atWorkspace
)

// openRepositories replaces the rule on each git folder with finer ones.
func (b *builder) openRepositories() {
	if i := slices.IndexFunc(b.repositories, func(repo repository) bool { return repo.found == atWorkspace }); i > 0 {
		b.repositories[0], b.repositories[i] = b.repositories[i], b.repositories[0]
	}
	var opened, trees []string
	granted := append(b.userGrants(), b.Workspace)
	for _, repo := range b.repositories {
		ownTree := repo.found == atGrant || withinAny(repo.tree, granted)
		reachable := func(dir string) bool {
			return repo.found == atWorkspace || ownTree && Within(dir, repo.tree) || withinAny(dir, opened)
		}
		isGit := b.trace(repo.gitDir+"/HEAD").err == nil && b.trace(repo.common+"/objects").isDir() && !Within(repo.tree, repo.common)
		if !isGit || !reachable(repo.gitDir) || !reachable(repo.common) || b.closed(repo.gitDir) || b.closed(repo.common) {
			continue
		}
		if !b.Policy.Waives(Protect) && !slices.Contains(b.userGrants(), repo.common) {
			b.noteHashes(repo)
		}
		trees = append(trees, repo.tree)
		if repo.common != repo.gitDir && path.Base(repo.common) == ".git" {
			trees = append(trees, path.Dir(repo.common)) // its index is there too
		}
		for _, dir := range []string{repo.common, repo.gitDir} {
			if !slices.Contains(opened, dir) {
				opened = append(opened, dir)
			}
		}
	}
	b.kept = slices.DeleteFunc(b.kept, func(rule Rule) bool { return rule.Why == whyRepository && slices.Contains(opened, rule.Path) })
	var guards []Rule
	for _, dir := range opened {
		if !slices.Contains(b.userGrants(), dir) {
			guards = append(guards, b.openGitDir(dir, opened)...)
		}
	}
	guards = append(guards, b.guardTrees(trees, opened)...)
	if !b.Policy.Waives(Protect) {
		for _, guard := range guards {
			b.add(b.withLifts(guard))
		}
	}
}

func withinAny(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(p, dir) })
}

// closed reports a git folder that is denied for another reason than being one.
func (b *builder) closed(dir string) bool {
	folded := Fold(dir)
	return slices.ContainsFunc(slices.Concat(b.Rules, b.kept), func(rule Rule) bool {
		return rule.Effect.Denies() && rule.Why != whyRepository && !Within(b.Workspace, rule.Path) && rule.covers(dir, folded)
	})
}

func (b *builder) userGrants() (paths []string) {
	for _, rule := range b.Rules {
		if rule.Effect == Writable && rule.Source == FromUser && rule.Glob == "" {
			paths = append(paths, rule.Path)
		}
	}
	return paths
}

// openGitDir grants dir and returns its guards. One that lies in another, a
// submodule's or a worktree's, is covered by that one's.
func (b *builder) openGitDir(dir string, opened []string) []Rule {
	if slices.ContainsFunc(opened, func(outer string) bool { return Within(dir, outer+"/modules") || Within(dir, outer+"/worktrees") }) {
		return nil
	}
	b.add(Rule{Effect: Writable, Source: FromGit, Path: dir, Why: "--allow-git"})
	nested := Rule{Effect: Protected, Path: dir, Glob: "{modules,worktrees}/**/" + gitSettings, Why: whyGitSettings}
	for _, inner := range opened {
		if inner != dir && Within(inner, dir) {
			// A branch may well be called config-fix.
			nested.Except = append(nested.Except, Rule{Path: inner + "/refs"}, Rule{Path: inner + "/logs"})
		}
	}
	return []Rule{
		{Effect: Protected, Path: dir, Glob: gitSettings, Why: whyGitSettings}, nested,
		// Git checks the names that it adds to an index, but not those that it reads there.
		{Effect: Protected, Path: dir, Glob: "**/.git", Why: whyNewRepository},
	}
}

// guardTrees keeps the command from making a repository that a writable index
// could name, or that git would fall back on once .git/HEAD is spoiled.
func (b *builder) guardTrees(trees, opened []string) (guards []Rule) {
	if len(trees) == 0 {
		return nil
	}
	trees = append(trees, b.Workspace)
	slices.Sort(trees)
	trees = slices.Compact(trees)
	var known []Rule
	for _, dir := range opened {
		known = append(known, Rule{Path: dir})
	}
	for _, tree := range trees {
		if !b.trace(tree + "/HEAD").isDir() {
			b.protectPath(tree+"/HEAD", whyNewRepository)
		}
		if !slices.ContainsFunc(trees, func(outer string) bool { return outer != tree && Within(tree, outer) }) {
			guards = append(guards, Rule{Effect: Protected, Path: tree, Glob: "**/.git", Except: known, Why: whyNewRepository})
		}
	}
	return guards
}

// withLifts lets --write lift a default glob, as it lifts any other default.
func (b *builder) withLifts(guard Rule) Rule {
	guard.folded = Fold(guard.Path)
	for _, granted := range b.userGrants() {
		if guard.covers(granted, Fold(granted)) {
			guard.Except = append(slices.Clip(guard.Except), Rule{Path: granted})
		}
	}
	return guard
}

// gitFlag is the narrowest flag that lets git write name, which rule denies.
func gitFlag(rule *Rule, name string) (flag, value string) {
	if rule.Why == whyNewRepository {
		start := min(len(rule.Path), len(name))
		if top, _, inside := strings.Cut(name[start:], "/.git/"); inside {
			name = name[:start] + top + "/.git"
		}
		return "--write", name
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(name[min(len(rule.Path), len(name)):], "/"), "/")
	switch {
	case strings.HasPrefix(path.Base(name), "config"):
		return "--write", path.Dir(name) // git replaces the file by way of a lock file
	case first == "", rule.Why == whyGitSettings, doublestar.MatchUnvalidated(gitSettings, first):
		return "--write", name
	}
	return "--allow-git", ""
}
