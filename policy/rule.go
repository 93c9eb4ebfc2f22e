package policy

import (
	"math"
	"slices"
	"strings"
	"unicode"
)

// Effect is what a Rule does to the paths that it covers.
type Effect uint8

const (
	// Readable allows reading, and says nothing about writing.
	Readable Effect = iota
	// Writable allows reading and writing.
	Writable
	// Protected denies writing, and says nothing about reading.
	Protected
	// Hidden denies reading and writing.
	Hidden
)

// Denies reports whether the effect takes access away.
func (e Effect) Denies() bool { return e >= Protected }

// Source is where a Rule came from.
type Source uint8

const (
	// FromDefault is one of sbx's lists of hidden and protected paths.
	FromDefault Source = iota
	// FromUser is a flag, or a field of the Policy.
	FromUser
	// FromWorkspace is the grant of the workspace.
	FromWorkspace
	// FromTemp is a temp, scratch or cache folder. It grants changes to what
	// the folder holds, not to the folder.
	FromTemp
	// FromDevices is the list of devices. It grants opening and nothing else.
	FromDevices
	// FromGit is a repository that AllowGit opens. Like FromTemp it grants what
	// the folder holds, and of that only regular files and folders.
	FromGit
)

// Rule covers a path and all that lies beneath it. A rule that denies compares
// names case-folded, since the file system might; one that allows is exact.
type Rule struct {
	Effect Effect
	Source Source
	// Absent is set if a hidden or granted path was not there at the start,
	// and File if a granted one was there and is no folder.
	Absent, File bool
	// Moot is set on a hidden system file that the user cannot read anyway.
	Moot bool
	// Path is absolute, and no folder on the way to it is a symlink.
	Path string
	// Glob, if set, narrows the rule to what it matches relative to Path.
	Glob string
	// Except holds the ! entries of a denying glob.
	Except []Rule
	// Why is the reason, for messages.
	Why string
	// Existing is the nearest folder above a granted path that was there.
	Existing string

	folded string
}

const globRank = math.MaxInt

// rank orders the rules: the highest that covers a path decides. Depth comes
// first. At equal depth the user's word beats a default, and otherwise deny
// beats allow. A denying glob holds at any depth, so it beats everything.
func (r *Rule) rank() int {
	if r.Glob != "" && r.Effect.Denies() {
		return globRank
	}
	rank := 4 * strings.Count(strings.TrimSuffix(r.Path, "/"), "/")
	if r.Source == FromUser {
		rank += 2
	}
	if r.Effect.Denies() {
		rank++
	}
	return rank
}

// near is a test that a covered path passes, and that is quick enough for a scan.
func (r *Rule) near(folded string) bool {
	n := len(r.folded)
	return n == 0 || n <= len(folded) && folded[n-1] == r.folded[n-1]
}

// covers takes the path both as it is and folded, so that a scan folds it once.
func (r *Rule) covers(path, folded string) bool {
	if !r.Effect.Denies() {
		return matches(path, r.Path, r.Glob)
	}
	if !Within(folded, r.folded) || slices.ContainsFunc(r.Except, func(except Rule) bool { return except.covers(path, folded) }) {
		return false
	}
	// Folding a class such as [!a-z] narrows it, so the exact reading counts too.
	glob := Fold(r.Glob)
	same := folded == path && r.folded == r.Path && glob == r.Glob
	return glob == "" || matches(folded, r.folded, glob) || !same && matches(path, r.Path, r.Glob)
}

// Within reports whether path is dir or lies beneath it. Both must be clean.
func Within(path, dir string) bool {
	if dir == "/" {
		return strings.HasPrefix(path, "/")
	}
	n := len(dir)
	return (len(path) == n || len(path) > n && path[n] == '/') && path[:n] == dir
}

// Fold gives one spelling to names that differ only in case.
func Fold(name string) string {
	upper := false
	for i := range len(name) {
		if name[i] > unicode.MaxASCII {
			// By way of upper case, so that the long s meets s.
			return strings.ToLower(strings.ToUpper(name))
		}
		upper = upper || name[i]-'A' <= 'Z'-'A'
	}
	if !upper {
		return name
	}
	return strings.ToLower(name)
}
