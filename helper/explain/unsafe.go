package explain

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
)

// An agent follows a hint as it stands. So a run offers none that would undo the
// sandbox, though sbx why and sbx learn name the flag to a person who asks.

// outsideOnly stands in the place of such a hint.
const outsideOnly = "if it is meant, the user has to do it outside the sandbox"

// closedCauses guard keys, and what programs outside run or obey.
var closedCauses = []policy.Cause{policy.Secret, policy.OwnFile, policy.AgentSettings, policy.EditorSettings, policy.GitSettings, policy.GitRunsIt}

// startupFiles are run by the user's next shell or login.
var startupFiles = []string{
	".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshenv", ".zprofile", ".zshrc", ".config/fish", ".config/autostart", ".config/systemd",
}

// isUnsafe reports a hint that opens keys, hooks or sbx's own files, or lets the removal of something guarded go on.
func (a *Advisor) isUnsafe(g *group, h hint) bool {
	e := g.first
	if g.base != nil {
		e.Decision = a.writable().Decide(e.Request)
	}
	if a.forWorktree(e) != nil {
		return false // it opens the pointers of a new worktree, and no settings or hooks
	}
	if slices.Contains(closedCauses, e.Why.Cause) || e.Op == policy.Remove && g.guard != "" {
		return true
	}
	return slices.ContainsFunc(h, func(one grant) bool {
		// A repository's everyday files come with --allow-git, so a grant in one is for its settings.
		return one.flag == policy.FlagWrite && (strings.Contains(one.value+"/", "/.git/") || a.isStartupFile(one.value))
	})
}

func (a *Advisor) isStartupFile(p string) bool {
	return slices.ContainsFunc(a.Homes, func(home string) bool {
		return slices.ContainsFunc(startupFiles, func(name string) bool { return policy.Within(p, path.Join(home, name)) })
	})
}
