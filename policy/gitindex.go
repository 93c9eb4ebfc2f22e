package policy

import (
	"path"
	"strings"
)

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

// noteHashes records the hash of an opened repository.
func (b *builder) noteHashes(repo repository) {
	size := 20
	for _, s := range b.configs[repo.common+"/config"] {
		if s.Section == "extensions" && s.Key == "objectformat" && s.Value == "sha256" {
			size = 32
		}
	}
	if b.GitHashes == nil {
		b.GitHashes = map[string]int{}
	}
	b.GitHashes[Fold(repo.gitDir)], b.GitHashes[Fold(repo.common)] = size, size
}
