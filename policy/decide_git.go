package policy

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// GitSettingsGlob matches the entries of a git directory that make git run
// something, or send it to another directory for its settings.
const GitSettingsGlob = "{config*,hooks,commondir,gitdir}"

// GitIndexHash returns 0 unless name is an index of a repository that AllowGit
// has opened. Then it returns the length of that repository's hashes in bytes,
// which whoever checks the index has to know.
func (r *Resolved) GitIndexHash(name string) int {
	if len(r.GitHashes) == 0 {
		return 0
	}
	base := Fold(path.Base(name))
	if base != "index" && !strings.HasPrefix(base, "sharedindex.") {
		return 0
	}
	for dir := path.Dir(name); dir != "/" && dir != "."; dir = path.Dir(dir) {
		if size := r.GitHashes[Fold(dir)]; size != 0 {
			// A branch may well be called index.
			if Within(name, dir+"/refs") || Within(name, dir+"/logs") {
				return 0
			}
			return size
		}
	}
	return 0
}

// altersIndex reports an act that would change an index unchecked. Git replaces
// it by a rename, at which the broker checks the content. A second name would
// let it be written in place.
func (r *Resolved) altersIndex(q Request) bool {
	arrivesUnchecked := (q.Op == Create || q.Op == Move) && q.Via != Rename
	unchecked := q.Op == Write || q.Via == Link || arrivesUnchecked
	return unchecked && r.GitIndexHash(q.Path) != 0
}

// gitFlag is the narrowest flag that lets git write name, which rule denies.
func gitFlag(rule *Rule, name string) (flag Flag, value string) {
	start := min(len(rule.Path), len(name))
	if rule.Why.Cause == NewRepository {
		if top, _, inside := strings.Cut(name[start:], "/.git/"); inside {
			name = name[:start] + top + "/.git"
		}
		return FlagWrite, name
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(name[start:], "/"), "/")
	switch {
	case strings.HasPrefix(path.Base(name), "config"):
		return FlagWrite, path.Dir(name) // git replaces the file by way of a lock file
	case first == "", rule.Why.Cause == GitSettings, doublestar.MatchUnvalidated(GitSettingsGlob, first):
		return FlagWrite, name
	}
	return FlagAllowGit, ""
}
