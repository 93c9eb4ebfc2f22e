package resolve

import (
	"path"
	"slices"

	"github.com/sbx/sbx/policy"
)

// openRepositories applies --allow-git: it replaces the rule on each git directory with finer ones.
func openRepositories(p *protector, repositories []repository) {
	d := p.d
	if i := slices.IndexFunc(repositories, func(repo repository) bool { return repo.found == atWorkspace }); i > 0 {
		repositories[0], repositories[i] = repositories[i], repositories[0]
	}
	userGrants, guarded := d.userGrants(), !d.Policy.Waives(policy.Protect)
	var opened, trees []string
	for _, repo := range repositories {
		if !mayOpen(p, repo, opened, userGrants) {
			continue
		}
		// Only the broker can check an index.
		if guarded && p.m.OS == "linux" && !slices.Contains(userGrants, repo.common) {
			if d.GitHashes == nil {
				d.GitHashes = map[string]int{}
			}
			d.GitHashes[policy.Fold(repo.gitDir)], d.GitHashes[policy.Fold(repo.common)] = repo.hashSize, repo.hashSize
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
	p.rules = slices.DeleteFunc(p.rules, func(rule policy.Rule) bool {
		return rule.Why.Cause == policy.Repository && slices.Contains(opened, rule.Path)
	})
	var denies []policy.Rule
	for _, dir := range opened {
		if !slices.Contains(userGrants, dir) {
			denies = append(denies, openGitDir(d, dir, opened)...)
		}
	}
	denies = append(denies, denyNewRepositories(p, trees, opened)...)
	if guarded {
		for _, rule := range denies {
			d.add(exceptGranted(rule, userGrants))
		}
	}
}

// mayOpen reports a real repository whose git directories lie where its origin lets them.
func mayOpen(p *protector, repo repository, opened, userGrants []string) bool {
	hasLayout := p.m.Follow(repo.gitDir+"/HEAD").Err == nil && p.m.Follow(repo.common+"/objects").IsDir()
	if !hasLayout || policy.Within(repo.tree, repo.common) {
		return false
	}
	treeIsGranted := repo.found == atGrant || policy.Within(repo.tree, p.d.Workspace) || policy.WithinAny(repo.tree, userGrants)
	for _, dir := range []string{repo.gitDir, repo.common} {
		inOwnTree := treeIsGranted && policy.Within(dir, repo.tree)
		reachable := repo.found == atWorkspace || inOwnTree || policy.WithinAny(dir, opened)
		if !reachable || deniedOtherwise(p, dir) {
			return false
		}
	}
	return true
}

// deniedOtherwise reports a git directory that is denied for another reason than being one.
func deniedOtherwise(p *protector, dir string) bool {
	other := func(rule *policy.Rule) bool {
		return rule.Why.Cause != policy.Repository && !policy.Within(p.d.Workspace, rule.Path)
	}
	return p.d.Rules.Denies(dir, other) || slices.ContainsFunc(p.rules, func(rule policy.Rule) bool { return other(&rule) && rule.Covers(dir) })
}

// openGitDir grants dir and returns what stays denied in it. One that lies in
// another, a submodule's or a worktree's, is covered by that one's rules.
func openGitDir(d *draft, dir string, opened []string) []policy.Rule {
	holdsDir := func(outer string) bool {
		return policy.Within(dir, outer+"/modules") || policy.Within(dir, outer+"/worktrees")
	}
	if slices.ContainsFunc(opened, holdsDir) {
		return nil
	}
	d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromGit, Path: dir, Why: policy.ByAllowGit.Reason()})
	settings := policy.Rule{Effect: policy.Protected, Path: dir, Glob: policy.GitSettingsGlob, Why: policy.GitSettings.Reason()}
	nested := settings
	nested.Glob = "{modules,worktrees}/**/" + policy.GitSettingsGlob
	for _, inner := range opened {
		if inner != dir && policy.Within(inner, dir) {
			// A branch may well be called config-fix.
			nested.Except = append(nested.Except, policy.Rule{Path: inner + "/refs"}, policy.Rule{Path: inner + "/logs"})
		}
	}
	// Git checks the names that it adds to an index, but not those that it reads there.
	return []policy.Rule{settings, nested, {Effect: policy.Protected, Path: dir, Glob: "**/.git", Why: policy.NewRepository.Reason()}}
}

// denyNewRepositories keeps the command from making a repository that a writable
// index could name, or that git would fall back on once .git/HEAD is spoiled.
func denyNewRepositories(p *protector, trees, opened []string) (denies []policy.Rule) {
	if len(trees) == 0 {
		return nil
	}
	trees = append(trees, p.d.Workspace)
	slices.Sort(trees)
	trees = slices.Compact(trees)
	var known []policy.Rule
	for _, dir := range opened {
		known = append(known, policy.Rule{Path: dir})
	}
	why := policy.NewRepository.Reason()
	for _, tree := range trees {
		if !p.m.Follow(tree + "/HEAD").IsDir() {
			p.add(tree+"/HEAD", why)
		}
		if !slices.ContainsFunc(trees, func(outer string) bool { return outer != tree && policy.Within(tree, outer) }) {
			denies = append(denies, policy.Rule{Effect: policy.Protected, Path: tree, Glob: "**/.git", Except: known, Why: why})
		}
	}
	return denies
}

// exceptGranted lets --write lift a default glob, as it lifts any other default.
func exceptGranted(rule policy.Rule, userGrants []string) policy.Rule {
	for _, granted := range userGrants {
		if rule.Covers(granted) {
			rule.Except = append(slices.Clip(rule.Except), policy.Rule{Path: granted})
		}
	}
	return rule
}
