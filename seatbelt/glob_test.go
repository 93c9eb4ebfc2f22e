package seatbelt

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/policy"
)

func TestGlobPatterns(t *testing.T) {
	for _, c := range []struct {
		glob, want string
		deny, deep bool
	}{
		{glob: "*.go", want: `^/w/[^/]*\.go(/|$)`},
		{glob: "**/.env", want: `^/[wW]/([^/]+/)*\.[eE][nN][vV](/|$)`, deny: true, deep: true},
		{glob: "*.d/**", want: `^/[wW]/[^/]*\.[dD](/|$)`, deny: true},
		{glob: "{a,b/c}", want: `^/w/(a(/|$)|b/c(/|$))`, deep: true},
		{glob: "[a-c^]?", want: `^/w/(\^|[a-c])[ -.0-~](/|$)`},
		{glob: `*|(.+)$\*`, want: `^/w/[^/]*\|\(\.\+\)\$\*(/|$)`},
		{glob: "*é", want: "^/[wW]/[^/]*((é|É)|[eE]\u0301)(/|$)", deny: true},
	} {
		if got, err := compileGlob("/w", c.glob, c.deny); err != nil || got != (glob{c.want, c.deep}) {
			t.Errorf("%q: got %+v, %v; want %s", c.glob, got, err, c.want)
		}
	}
}

// checkGlob reports whether the glob could be translated.
func checkGlob(t failer, text, name string) bool {
	t.Helper()
	for _, deny := range []bool{false, true} {
		g, err := compileGlob("/w", text, deny)
		if err != nil {
			return false
		}
		rule, q := policy.Rule{Effect: policy.Writable, Path: "/", Glob: text}, policy.Request{Op: policy.Write, Path: "/" + name}
		if deny {
			rule.Effect, q.Op = policy.Hidden, policy.Read
		}
		want := (&policy.Resolved{Rules: []policy.Rule{rule}}).Decide(q).Allowed != deny
		exact := !strings.Contains(text, "**") && !strings.Contains(text, "[") && !strings.ContainsFunc(text+name, func(r rune) bool { return r < ' ' || r > '~' })
		match := matcher(g.pattern)
		for _, how := range []reading{{}, {bytes: true}} {
			if got := match("/w/"+name, how); got != want && (exact || got != deny) {
				t.Fatalf("glob %q (deny %v) on %q: %s gives %v, the policy %v", text, deny, name, g.pattern, got, want)
			}
			if match("/w", how) || match("/x/"+name, how) || match("/x/w/"+name, how) {
				t.Fatalf("glob %q reaches out of its folder: %s", text, g.pattern)
			}
		}
	}
	return true
}

func TestGlobsErrOnTheSafeSide(t *testing.T) {
	join := func(pieces ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 5), func(s []string) string { return strings.Join(s, "") })
	}
	globs := join("a", "S", "/", "*", "**", "/**", "**/", "?", "[a-s]", "[!a]", "[!a-z]", "[^-a]", "[]^-]", "[é]", "{a,}", "{a/,s*}", "{**,a}", `\*`, "é", ".", "|", ")", "\n")
	paths := join("a", "a", "/", "s", "S", "ſ", "é", "É", "]", "-", "*", ".a", "|", "\n")
	translated := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			text := globs.Draw(t, "glob")
			for range 8 {
				if checkGlob(t, text, cmp.Or(path.Clean("/" + paths.Draw(t, "path"))[1:], "a")) {
					translated++
				}
			}
		}
	})
	if translated == 0 {
		t.Error("every glob was refused")
	}
}

func FuzzGlob(f *testing.F) {
	f.Add("**/*.{pem,key}", "a/b.KEY")
	f.Add("a[!x]b", "a/b")
	f.Add("a*/**", "a")
	f.Add(`*")) (allow default) (("|.*`, "x")
	f.Add("[]-a]?", "^é")
	f.Add("[!]]", "0")
	f.Add("a[!]-x]b", "a0b")
	f.Fuzz(func(t *testing.T, text, name string) {
		if name != "" && text != "" && len(text) < 40 && path.Clean("/"+name) == "/"+name && utf8.ValidString(text) && utf8.ValidString(name) {
			checkGlob(t, text, name)
		}
	})
}

func TestCasesAreThoseOfThePolicy(t *testing.T) {
	groups := map[string][]rune{}
	for r := range rune(0x1f000) { // no later character has a case
		if unicode.SimpleFold(r) != r || unicode.ToUpper(r) != r || unicode.ToLower(r) != r {
			groups[policy.Fold(string(r))] = append(groups[policy.Fold(string(r))], r)
		}
	}
	for _, group := range groups {
		for _, r := range group {
			for _, other := range group {
				if !slices.Contains(appendCases(nil, r), other) {
					t.Errorf("%q lacks %q", r, other)
				}
			}
		}
	}
}

func TestLongListsAreSplit(t *testing.T) {
	var paths []string
	for i := range 200 {
		paths = append(paths, fmt.Sprintf("/w/project%d/.git", 2*i))
	}
	patterns := pathPatterns(paths, orBeneath)
	var matchers []func(string, reading) bool
	for _, pattern := range patterns {
		if matchers = append(matchers, matcher(pattern)); len(pattern) > 1024 {
			t.Errorf("a pattern has %d bytes", len(pattern))
		}
	}
	for i := range 400 {
		p := fmt.Sprintf("/w/project%d/.git/config", i)
		if got := slices.ContainsFunc(matchers, func(match func(string, reading) bool) bool { return match(p, reading{}) }); got != (i%2 == 0) {
			t.Errorf("%s: matched is %v", p, got)
		}
	}
}
