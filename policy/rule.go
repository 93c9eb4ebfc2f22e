package policy

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy/pattern"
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
	// FromTemp is a temp, scratch or cache directory. It grants changes to what
	// the directory holds, not to the directory.
	FromTemp
	// FromDevices is the list of devices. It grants opening and nothing else.
	FromDevices
	// FromGit is a repository that AllowGit opens. Like FromTemp it grants what
	// the directory holds, and of that only regular files and directories.
	FromGit
)

// Rule covers a path and all that lies beneath it. A rule that denies compares
// names case-folded, since the file system might; one that allows is exact.
type Rule struct {
	Effect Effect
	Source Source
	// Absent is set if a hidden or granted path was not there at the start,
	// and File if a granted one was there and is no directory.
	Absent, File bool
	// Unreadable is set on a hidden system file that the user cannot read anyway.
	Unreadable bool
	// Shared is set on a temp directory that other programs use too. It grants new
	// entries, and those for which Request.OwnEntry is set.
	Shared bool
	// Path is absolute, and no directory on the way to it is a symlink.
	Path string
	// Glob, if set, narrows the rule to what it matches relative to Path.
	Glob string
	// Except holds the ! entries of a denying glob.
	Except []Rule
	Why    Reason
	// Existing is the nearest directory above a granted path that was there.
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

// beneath reports whether the rule hangs on a name inside the directory.
func (r *Rule) beneath(foldedDir string) bool {
	return Within(r.folded, foldedDir) && (r.Glob != "" || r.folded != foldedDir)
}

// Covers reports whether the rule speaks of p.
func (r Rule) Covers(p string) bool {
	r.folded = Fold(r.Path)
	return r.covers(p, Fold(p))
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
	if glob == "" || matches(folded, r.folded, glob) {
		return true
	}
	return !same && matches(path, r.Path, r.Glob)
}

// matches reports whether path, or a directory above it, is base joined with glob.
func matches(path, base, glob string) bool {
	if inside := Within(path, base); !inside || glob == "" {
		return inside
	}
	return pattern.MatchPath(glob, strings.TrimPrefix(path[len(base):], "/"))
}

// Rules are in rising rank, once sorted: of those that cover a path and speak
// to the act, the last decides. Where none does, reading alone is allowed.
type Rules []Rule

// Add appends a rule. Sort has to follow before the next decision.
func (rules *Rules) Add(rule Rule) {
	rule.folded = Fold(rule.Path)
	*rules = append(*rules, rule)
}

// Sort puts the rules in rising rank, and keeps the order among equals.
func (rules Rules) Sort() {
	// Rules are large and their ranks cost a scan, so the indexes are sorted.
	type place struct{ rank, index int }
	places := make([]place, len(rules))
	for i := range rules {
		places[i] = place{rules[i].rank(), i}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(a.rank, b.rank), a.index-b.index) })
	// Each cycle of the permutation is turned in place.
	for start := range places {
		for at := start; places[at].index != at; {
			from := places[at].index
			if places[at].index = at; from != start {
				rules[at], rules[from] = rules[from], rules[at]
				at = from
			}
		}
	}
}

// highest returns the highest rule that covers p, other than those with the silent effect.
func (rules Rules) highest(p string, silent Effect) *Rule {
	folded := Fold(p)
	for i := len(rules) - 1; i >= 0; i-- {
		if rule := &rules[i]; rule.near(folded) && rule.Effect != silent && rule.covers(p, folded) {
			return rule
		}
	}
	return nil
}

// Denies reports whether one of the chosen rules denies p, whatever outranks it.
func (rules Rules) Denies(p string, chosen func(*Rule) bool) bool {
	folded := Fold(p)
	for i := range rules {
		if rule := &rules[i]; rule.Effect.Denies() && chosen(rule) && rule.covers(p, folded) {
			return true
		}
	}
	return false
}

// WithinAny reports whether path is one of dirs, or lies beneath one.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Within reports whether path is dir or lies beneath it. Both must be clean.
func Within(path, dir string) bool {
	if dir == "/" {
		return strings.HasPrefix(path, "/")
	}
	n := len(dir)
	nameEndsThere := len(path) == n || len(path) > n && path[n] == '/'
	return nameEndsThere && path[:n] == dir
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
