package policy

import (
	"path"
	"slices"
	"strings"
)

// CommandText is what command patterns are matched against: the program's name
// without its folder, and its arguments, joined by spaces.
func CommandText(program string, args []string) string {
	return strings.Join(slices.Concat([]string{path.Base(program)}, args), " ")
}

// MatchCommand returns the first pattern that matches the whole text. A * is
// any text, and a backslash makes the next character literal.
func MatchCommand(patterns []string, text string) (pattern string, ok bool) {
	text = strings.TrimSpace(text)
	i := slices.IndexFunc(patterns, func(pattern string) bool { return matchStars(literalParts(strings.TrimSpace(pattern)), text) })
	if i < 0 {
		return "", false
	}
	return patterns[i], true
}

// literalParts splits a pattern at its stars.
func literalParts(pattern string) []string {
	var parts []string
	var part []byte
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '*' {
			parts, part = append(parts, string(part)), nil
			continue
		}
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		}
		part = append(part, pattern[i])
	}
	return append(parts, string(part))
}

func matchStars(parts []string, text string) bool {
	text, ok := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, text, ok = strings.Cut(text, part)
		}
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}

func (p Policy) decideCommand(text string) Decision {
	if pattern, denied := MatchCommand(p.DenyCommands, text); denied {
		return Decision{Why: "deny_command has " + pattern}
	}
	return Decision{Allowed: true, Why: "no command rule matches"}
}
