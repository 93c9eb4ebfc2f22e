package config

import (
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
)

func (e entry) isException() bool { return e.key.syntax == asPath && strings.HasPrefix(e.text(), "!") }

func (e entry) isGlob() bool { return !e.isException() && policy.IsGlob(e.text()) }

// withoutIdleExceptions drops the exceptions that come before the list's first glob.
func withoutIdleExceptions(list []entry) []entry {
	if !slices.ContainsFunc(list, entry.isException) {
		return list
	}
	afterGlob := false
	return slices.DeleteFunc(slices.Clone(list), func(e entry) bool {
		afterGlob = afterGlob || e.isGlob()
		return !afterGlob && e.isException()
	})
}

// idleException refuses one with its place, which the policy could not name.
func (s stack) idleException() error {
	for _, list := range [][]entry{s["deny_write"], s["deny_read"]} {
		i := slices.IndexFunc(list, entry.isException)
		if i >= 0 && !slices.ContainsFunc(list[:i], entry.isGlob) {
			return list[i].place().errorf("%w", policy.Policy{DenyRead: []string{list[i].text()}}.Validate())
		}
	}
	return nil
}
