//go:build unix

package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestWordsAfterDashesAreNeverDropped(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	arguments := map[string][]string{"approve": {"id"}, "deny": {"id"}, "hook": {"claude"}, "setup": {"claude"}, "completion": {"bash"}}
	for _, s := range subcommands {
		if slices.Contains([]string{"run", "learn", "transform", "why", "diff", "undo"}, s.name) {
			continue
		}
		out, err := f.Sbx(slices.Concat([]string{s.name}, arguments[s.name], []string{"--", "extra"})...).CombinedOutput()
		if err == nil || !strings.HasPrefix(string(out), `sbx: "extra" follows --`) {
			t.Errorf("sbx %s: %v: %.200s", s.name, err, out)
		}
	}
}

// A value that is refused is answered with the list of good ones, which is how
// this test learns the real list.
func TestCompletionsOfferWhatIsAccepted(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	script, err := f.Sbx("completion", "bash").Output()
	check(t, err)
	for key, line := range map[string]string{
		"run --policy":   "run --policy @ -- true",
		"run --waive":    "run --waive @ -- true",
		"transform --os": "transform --policy full-access --os @ -- true",
		"why 0":          "why @ a.test",
		"hook 0":         "hook @",
		"setup 0":        "setup @",
		"completion 0":   "completion @",
	} {
		refusal := func(value string) string {
			out, _ := f.Sbx(strings.Fields(strings.Replace(line, "@", value, 1))...).CombinedOutput()
			return string(out)
		}
		found := regexp.MustCompile(`'` + key + `'\) offer=\(-W '(.*)'\)`).FindSubmatch(script)
		if found == nil {
			t.Fatalf("%s offers no words", key)
		}
		offered, bad := strings.Fields(string(found[1])), refusal("nonsense")
		for _, word := range offered {
			if refusal(word) == strings.Replace(bad, "nonsense", word, 1) {
				t.Errorf("%s offers %s, which is refused", key, word)
			}
		}
		list := regexp.MustCompile(`(?:use --os|use|name|one of) (.*?)(?: but got.*)?\n`).FindStringSubmatch(bad)
		if list == nil {
			t.Fatalf("%s: no list in %q", key, bad)
		}
		named := strings.Fields(strings.NewReplacer(",", " ", `"`, "", " or ", " ").Replace(list[1]))
		if !slices.Equal(slices.Sorted(slices.Values(named)), slices.Sorted(slices.Values(offered))) {
			t.Errorf("%s offers %q, and its refusal names %q", key, offered, named)
		}
	}
}
