package seatbelt

import (
	"path"

	"github.com/sbx/sbx/policy"
)

// Git has to make directories in a repository, and to Seatbelt that looks like a
// rename that brings one in, with whatever symlinks and settings it holds. So
// under --allow-git no directory may leave its place, but for a few that are kept
// free of both.

// workFolder matches the directories that git must be able to remove. That it cannot
// remove an empty directory of objects or refs, it takes in silence.
const workFolder = "(rebase-merge|rebase-apply|sequencer)"

// isGitGuard reports the globs of --allow-git, the only ones among the defaults.
func isGitGuard(r *rule) bool { return denies(r) && r.isGlob() && r.source == policy.FromDefault }

// freeGitFolders returns filters for the work directories of the open repositories,
// and writes the rule that makes it harmless to move them anywhere.
func (w *writer) freeGitFolders(guards ruleList) ([]string, error) {
	var free, unfit, guarded []string
	for _, guard := range guards {
		guarded = append(guarded, path.Base(guard.text))
	}
	// The guard on new repositories lists the open ones as its exceptions.
	for _, guard := range guards.where(func(r *rule) bool { return path.Base(r.text) == ".git" }) {
		for _, repo := range guard.except {
			free = append(free, w.regex("^"+quote(repo.path)+"/"+workFolder+orBeneath))
		}
	}
	if len(free) == 0 {
		return nil, nil
	}
	for _, name := range distinct(guarded) {
		named, err := compileGlob("/", name, true)
		if err != nil {
			return nil, invalid("glob %q cannot be put to Seatbelt: %v", name, err)
		}
		// Unanchored: the filter beside it says where.
		unfit = append(unfit, w.regex("/"+workFolder+"/([^/]+/)*"+named.pattern[len("^/"):]))
	}
	free = distinct(free)
	w.rule("Git's work folders can be removed, so they take nothing that is guarded elsewhere.", "deny file-write-create file-link",
		allOf(anyOf(free...), anyOf(append(unfit, not(fileOrFolder))...)))
	return free, nil
}
