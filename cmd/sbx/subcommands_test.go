//go:build unix

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestWordsAfterDashesAreNeverDropped(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	arguments := map[string][]string{"approve": {"id"}, "deny": {"id"}, "hook": {"claude"}, "setup": {"claude"}, "completion": {"bash"}}
	for _, s := range subcommands {
		if slices.Contains([]string{"run", "learn", "transform", "why"}, s.name) {
			continue
		}
		out, err := f.Sbx(slices.Concat([]string{s.name}, arguments[s.name], []string{"--", "extra"})...).CombinedOutput()
		if err == nil || !strings.HasPrefix(string(out), `sbx: "extra" follows --`) {
			t.Errorf("sbx %s: %v: %.200s", s.name, err, out)
		}
	}
}
