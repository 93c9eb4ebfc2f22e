package pattern

import (
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"
)

func TestCheckSize(t *testing.T) {
	for glob, fits := range map[string]bool{
		"**/{.env,.env.*,*.{pem,key}}":                            true,
		strings.Repeat("{a,b}", 10):                               true,
		strings.Repeat("{a,b}", 11):                               false,
		"{" + strings.Repeat("{,}", 10) + ",x}":                   false,
		strings.Repeat(`\{a,b\}[{]`, 100):                         true,
		strings.Repeat("{", 100) + strings.Repeat("}", 100):       false,
		strings.Repeat("{", 40_000) + strings.Repeat("}", 40_000): false,
		strings.Repeat("*a", 4000):                                false,
	} {
		if err := CheckSize(glob); (err == nil) != fits {
			t.Errorf("%.40q: %v", glob, err)
		}
	}
}

// Skipping names must not change what a glob matches.
func TestMatchPathTriesEveryDirectoryThatCouldMatch(t *testing.T) {
	joined := func(sep string, most int, parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, most), func(s []string) string { return strings.Join(s, sep) })
	}
	globs := joined("", 6, "{*,a}", "{a,*}", "{**,b}", "[/]", "a", "b", "/", "*", "**/", "/**", "?", "[!a]", "{a,b/a}", "{,a}", `\a`, `\*`)
	paths := joined("/", 14, "a", "b", "ab", "ba", "*")
	rapid.Check(t, func(t *rapid.T) {
		glob := globs.Draw(t, "glob")
		for range 50 {
			rel, want := paths.Draw(t, "path"), false
			for end := len(rel); end > 0; end = strings.LastIndexByte(rel[:end], '/') {
				want = want || doublestar.MatchUnvalidated(withinNames(glob), rel[:end])
			}
			if MatchPath(glob, rel) != want {
				t.Fatalf("%q on %q: want %v", glob, rel, want)
			}
		}
	})
}
