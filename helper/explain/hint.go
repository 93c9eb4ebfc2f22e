package explain

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/pattern"
)

// grant is one flag. The value of --read and --write is a plain path, unless it is a pattern.
type grant struct {
	flag    policy.Flag
	value   string
	pattern bool
}

func (g grant) takesGlob() bool { return g.flag == policy.FlagRead || g.flag == policy.FlagWrite }

// text is the value as the flag takes it.
func (g grant) text() string {
	needsEscapes := pattern.IsGlob(g.value) || !utf8.ValidString(g.value)
	if g.takesGlob() && !g.pattern && needsEscapes {
		return escape(g.value)
	}
	return g.value
}

// escape makes a glob that matches p. A byte that a policy cannot hold becomes a wildcard.
func escape(p string) string {
	var glob strings.Builder
	for _, r := range p {
		switch {
		case r == utf8.RuneError:
			r = '?'
		case strings.ContainsRune(`*?[]{}\`, r):
			glob.WriteByte('\\')
		}
		glob.WriteRune(r)
	}
	return glob.String()
}

// hint is the flags that together allow something.
type hint []grant

func hintOf(d policy.Decision) hint {
	if d.Flag == "" {
		return nil
	}
	return hint{{flag: d.Flag, value: d.Value}}
}

func (h hint) words() (words []string) {
	for _, g := range h {
		if words = append(words, string(g.flag)); g.value != "" {
			words = append(words, g.text())
		}
	}
	return words
}

// onto returns p with the flags that bear on paths.
func (h hint) onto(p policy.Policy) policy.Policy {
	p.Read, p.Write, p.AllowSockets = slices.Clip(p.Read), slices.Clip(p.Write), slices.Clip(p.AllowSockets)
	for _, g := range h {
		switch g.flag {
		case policy.FlagRead:
			p.Read = append(p.Read, g.text())
		case policy.FlagWrite:
			p.Write = append(p.Write, g.text())
		case policy.FlagAllowSocket:
			p.AllowSockets = append(p.AllowSockets, g.text())
		case policy.FlagPolicy:
			p.Mode = policy.Mode(g.value)
		case policy.FlagAllowGit:
			p.AllowGit = true
		case policy.FlagAllowGPU:
			p.AllowGPU = true
		}
	}
	return p
}
