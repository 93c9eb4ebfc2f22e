package resolve

import (
	"path"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// maskGitTokens masks each config file of the workspace's repositories that
// holds a token. It takes the broker, which only Linux has.
func maskGitTokens(m *machine, d *draft) error {
	if m.OS != "linux" {
		return nil
	}
	git := d.git
	if git == nil {
		// This policy protects nothing, so no repository has been looked for. What
		// cannot be read here, git cannot read inside either.
		git = newGitScanner(&protector{m: m, d: d, paths: map[string]bool{}})
		_ = git.scanEnclosing(d.Workspace)
	}
	seen := map[string]bool{}
	var visit func(file string)
	visit = func(file string) {
		settings, wasRead := git.files.configs[file]
		if !wasRead || seen[file] {
			return
		}
		if seen[file] = true; git.files.withToken[file] {
			d.add(policy.Rule{Effect: policy.Hidden, Path: m.Follow(file).Path, Why: policy.GitToken.Reason()})
		}
		for _, setting := range settings {
			if setting.IsInclude() {
				visit(hostenv.Absolute(setting.Value, path.Dir(file), m.home))
			}
		}
	}
	for _, repo := range git.repositories {
		visit(repo.common + "/config")
		visit(repo.gitDir + "/config.worktree")
	}
	return nil
}
