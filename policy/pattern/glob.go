// Package pattern matches the globs and the command patterns of a policy.
//
// It has no compatibility promise.
package pattern

import (
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// IsGlob reports whether a path of a Policy can be read as a glob.
func IsGlob(text string) bool { return strings.ContainsAny(text, "*?[{") }

// MatchPath reports whether glob matches the relative path rel, or a directory above it.
func MatchPath(glob, rel string) bool {
	glob = withinNames(glob)
	// Matching each directory whole would take the square of the depth. What a lone **
	// spans between the glob's other names has no bearing, so it is cut out.
	names := strings.Count(glob, "/") + 1
	head, stars := 0, doubleStars(strings.TrimSuffix(glob, "/**")) // one at the end need span nothing
	for range names {
		head = nextName(rel, head)
	}
	for end, tail, depth := 0, head, 1; end < len(rel); depth++ {
		end = nextName(rel, end)
		dir := rel[:end]
		switch {
		case stars == 0 && depth > names:
			return false
		case stars == 1 && depth > 2*names:
			tail = nextName(rel, tail)
			dir = rel[:head] + rel[tail:end]
		}
		if doublestar.MatchUnvalidated(glob, dir) {
			return true
		}
	}
	return false
}

// doubleStars counts the places where glob may have **, which braces can put together too.
func doubleStars(glob string) int {
	joinable := strings.Count(glob, "*{") + strings.Count(glob, "}*") + strings.Count(glob, "*}") + strings.Count(glob, "*,")
	return strings.Count(glob, "**") + joinable
}

// nextName returns where the name of rel ends that follows the one which ends at end.
func nextName(rel string, end int) int {
	start := min(end+1, len(rel))
	if i := strings.IndexByte(rel[start:], '/'); i >= 0 {
		return start + i
	}
	return len(rel)
}

// withinNames keeps a class from matching the separator, which the library allows.
func withinNames(glob string) string {
	for i := 0; i < len(glob); i++ {
		switch glob[i] {
		case '\\':
			i++
		case '[':
			class, rest := withoutSeparator(glob[i+1:])
			glob = glob[:i+1] + class + rest
			i += len(class)
		}
	}
	return glob
}

// withoutSeparator rewrites the members of the class that text is the inside of.
// rest starts at its closing bracket.
func withoutSeparator(text string) (class, rest string) {
	rest = text
	take := func(n int) string {
		taken := rest[:min(n, len(rest))]
		rest = rest[len(taken):]
		return taken
	}
	member := func() (spelled string, r rune) {
		if strings.HasPrefix(rest, `\`) {
			spelled = take(1)
		}
		r, size := utf8.DecodeRuneInString(rest)
		return spelled + take(size), r
	}
	negated := strings.HasPrefix(rest, "!") || strings.HasPrefix(rest, "^")
	if negated {
		class = take(1)
	}
	if strings.HasPrefix(rest, "]") {
		class += take(1) // in first place it is a member, and starts no range
	}
	if negated {
		class += "/-/" // as a range, so that a dash after it makes none
	}
	for rest != "" && rest[0] != ']' {
		first, low := member()
		if class += first; len(rest) < 2 || rest[0] != '-' || rest[1] == ']' {
			continue
		}
		class += take(1)
		last, high := member()
		if low < '/' && '/' < high {
			class += ".0-"
		}
		class += last
	}
	return class, rest
}

// SpellClasses writes out POSIX classes such as [[:digit:]], which doublestar
// would read as their letters. It returns "" if glob has none.
func SpellClasses(glob string) string {
	if !strings.Contains(glob, "[:") {
		return ""
	}
	spelled := strings.NewReplacer(
		"[:alnum:]", "0-9A-Za-z", "[:alpha:]", "A-Za-z", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:digit:]", "0-9", "[:xdigit:]", "0-9A-Fa-f",
		"[:blank:]", " \t", "[:space:]", " \t-\r", "[:cntrl:]", "\x01-\x1f\x7f",
		"[:graph:]", "0-~\\!-.", "[:print:]", "0-~ -.", "[:punct:]", ":-@\\!-.\\[-`{-~",
	).Replace(glob)
	if spelled == glob || !doublestar.ValidatePattern(spelled) {
		return ""
	}
	return spelled
}
