package explain

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/internal/gitindex"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

// maxIndex is as much of an index as is searched: about half a million files.
const maxIndex = 64 << 20

// openHistory words the first file that the user has hidden and git tracks, since a
// command can still read that from the repository. It takes only files within only, and returns "" for none.
func openHistory(r *policy.Resolved, only string) string {
	if len(r.Policy.DenyRead)+len(r.Policy.Mask) == 0 {
		return ""
	}
	tree, gitDir := repositoryOf(r.Workspace)
	if tree == "" || !r.MayRead(gitDir+"/HEAD") || !r.MayRead(commonDir(gitDir)+"/objects/pack/-") {
		return ""
	}
	index, _ := realpath.ReadFile(gitDir+"/index", maxIndex) // without one nothing is tracked
	for _, name := range gitindex.Names([]byte(index)) {
		file := path.Join(tree, name)
		if !policy.Within(file, only) {
			continue
		}
		if d := r.Decide(policy.Request{Op: policy.Read, Path: file}); d.Why.Cause == policy.ByDenyRead || d.Why.Cause == policy.ByMask {
			return fmt.Sprintf("%s is hidden, but git tracks it, and its history stays readable (close that with %s)",
				Relative(file, r.Workspace), Flags([]string{string(policy.FlagDenyRead), commonDir(gitDir)}, r.Workspace))
		}
	}
	return ""
}

// repositoryOf returns the work tree that holds dir and its git directory, or "".
func repositoryOf(dir string) (tree, gitDir string) {
	for tree = dir; tree != "/"; tree = path.Dir(tree) {
		switch at := new(realpath.Cache).Follow(tree + "/.git"); {
		case at.IsDir():
			return tree, at.Path
		case at.IsFile():
			return tree, pointedAt(at.Path, "gitdir: ")
		}
	}
	return "", ""
}

// commonDir returns the directory that holds the objects of a linked worktree, or else gitDir.
func commonDir(gitDir string) string {
	if realpath.Exists(gitDir + "/commondir") {
		return pointedAt(gitDir+"/commondir", "")
	}
	return gitDir
}

func pointedAt(file, prefix string) string {
	const longestPath = 4096
	text, _ := realpath.ReadFile(file, longestPath) // it then leads to no index
	target := strings.TrimPrefix(strings.TrimSpace(text), prefix)
	if !path.IsAbs(target) {
		target = path.Dir(file) + "/" + target
	}
	return realpath.Of(target)
}

// NoteHistory adds openHistory to the notice of a run. Only one that names git pays for reading the index.
func (run Run) NoteHistory(o protocol.Outcome, r *policy.Resolved) protocol.Outcome {
	mayNameGit := slices.ContainsFunc(run.Argv, func(arg string) bool { return strings.Contains(arg, "git") })
	if len(r.Policy.DenyRead)+len(r.Policy.Mask) == 0 || !mayNameGit || !ReadCommand(run.Argv, run.Dir, run.Env.Get).hasName("git") {
		return o
	}
	if note := openHistory(r, "/"); note != "" {
		o.Notice = strings.TrimPrefix(o.Notice+"; "+note, "; ")
	}
	return o
}
