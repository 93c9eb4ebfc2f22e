//go:build unix

package config

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sbx/sbx/policy"
)

func TestForgiaFile(t *testing.T) {
	f := newFixture(t)
	f.named(`[read]
patterns = ["!a.pem", "**/.env.*", "!**/.env.example", "*.pem", "private/**"]
[write]
patterns = [".forgia/config.toml", "{a}"]
[execute]
patterns = [" git push* ", "cat *.pem", "!ls", "./ci/deploy a/b*"]`)
	f.want(policy.Policy{
		DenyRead:     texts("!**/a.pem", "**/*.env.*", "!**/*.env.example", "**/*.pem", "private/**/*"),
		DenyWrite:    texts(".forgia/config.toml", `**/\{a\}`),
		DenyCommands: texts("git push*", `cat \*.pem`, "deploy a/b*"),
	})
}

// words returns every text of up to n of the parts that could be a clean relative path.
func words(n int, parts ...string) (all []string) {
	for last := []string{""}; n > 0; n-- {
		var longer []string
		for _, word := range last {
			for _, part := range parts {
				longer = append(longer, word+part)
			}
		}
		all, last = append(all, longer...), longer
	}
	return slices.DeleteFunc(all, func(word string) bool { return strings.Contains("/"+word+"/", "//") })
}

func TestForgiaDoubleStarsMatchAnyText(t *testing.T) {
	toRegexp := strings.NewReplacer("**/", ".*", "**", ".*", "*", "[^/]*", "?", "[^/]")
	paths := words(5, "a", "b", "/")
	for _, pattern := range words(4, "a", "b", "/", "*", "?", "**") {
		if !strings.Contains(pattern, "**") || strings.Contains(pattern, "***") {
			continue
		}
		model, globs := regexp.MustCompile("^"+toRegexp.Replace(pattern)+"$"), forgiaGlobs(pattern)
		for _, path := range paths {
			if got := slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) }); got != model.MatchString(path) {
				t.Fatalf("%q became %q, which gives %v for %q", pattern, globs, got, path)
			}
		}
	}
}
