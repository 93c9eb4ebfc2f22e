package explain

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

const flagWorkspace policy.Flag = "--workspace"

// sharedAtRoot is what a tool that starts in one package uses at the top of the project, by the manifest there.
var sharedAtRoot = []struct{ manifest, entries string }{
	{"package.json", "node_modules package-lock.json pnpm-lock.yaml pnpm-workspace.yaml yarn.lock .yarn .yarnrc.yml bun.lock"},
	{"Cargo.toml", "Cargo.lock target"},
	{"pyproject.toml", "uv.lock .venv"},
	{"go.work", "go.work.sum"},
	{"go.mod", "go.sum"},
	{"settings.gradle", ".gradle build"},
	{"settings.gradle.kts", ".gradle build"},
}

// forRoot names the project's top as the workspace, if e is about what its packages share.
func (a *Advisor) forRoot(e event) hint {
	isOutside := e.Why.Cause == policy.NotWritable || e.Why.Cause == policy.ClosedHome
	if !isOutside || e.Path == "" {
		return nil
	}
	for root := path.Dir(a.Policy.Workspace); !a.tooWide(root); root = path.Dir(root) {
		rest, inside := strings.CutPrefix(e.Path, root+"/")
		if !inside {
			continue
		}
		entry, _, _ := strings.Cut(rest, "/")
		for _, row := range sharedAtRoot {
			isShared := entry == row.manifest || slices.Contains(strings.Fields(row.entries), entry)
			if isShared && realpath.Lstat(root+"/"+row.manifest).IsFile() {
				return hint{{flag: flagWorkspace, value: root}}
			}
		}
	}
	return nil
}
