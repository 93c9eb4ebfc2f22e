package pattern

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/shelltext"
)

// CommandText is what command patterns are matched against: the program's name
// without its directory, and its arguments, joined by spaces.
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

// MatchCommandLine is MatchCommand for a command that has not started. If its
// program is a shell, or one such as env, each command that can be seen in its
// arguments counts too. It reads no more of the syntax than that needs, and errs
// towards a match.
func MatchCommandLine(patterns, argv []string) (pattern string, ok bool) {
	if pattern, ok = MatchCommand(patterns, CommandText(argv[0], argv[1:])); ok || len(patterns) == 0 {
		return pattern, ok
	}
	for command := range commandsIn(argv) {
		if pattern, ok = MatchCommand(patterns, CommandText(command[0], command[1:])); ok {
			return pattern, true
		} else if isShell(command[0]) {
			return matchShellTexts(patterns, command[1:])
		}
	}
	return "", false
}

func matchShellTexts(patterns, texts []string) (pattern string, ok bool) {
	for _, text := range texts {
		if pattern, ok = MatchCommand(patterns, text); ok {
			return pattern, true
		}
		for _, words := range shelltext.Commands(shelltext.Unquoted(text), " \t\r\v\f") {
			for command := range commandsIn(words) {
				if pattern, ok = MatchCommand(patterns, CommandText(command[0], command[1:])); ok {
					return pattern, true
				}
			}
		}
	}
	return "", false
}

// commandsIn yields words from each place at which a program could be named.
func commandsIn(words []string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for i, word := range words[:min(len(words), maxLeadIns+1)] {
			if !strings.Contains(word, "=") && !yield(words[i:]) {
				return
			}
			mayBeValue := i > 0 && strings.HasPrefix(words[i-1], "-")
			onlyLooks := word == "command" && i+1 < len(words) && strings.EqualFold(words[i+1], "-v")
			if onlyLooks || !leadsIn(word) && !mayBeValue {
				return
			}
		}
	}
}

// maxLeadIns keeps the work on a long text linear.
const maxLeadIns = 64

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "zsh", "dash", "ksh", "fish"}, path.Base(program))
}

// leadsIn reports a word after which a command can still begin.
func leadsIn(word string) bool {
	const before = " ! { if then elif else while until do time eval exec command builtin env sudo nohup nice timeout xargs "
	isWrapper := strings.Contains(before, " "+path.Base(word)+" ") || isShell(word)
	isAssignment, isOptionOrNumber := strings.Contains(word, "="), strings.IndexAny(word, "-0123456789") == 0
	return isWrapper || isAssignment || isOptionOrNumber
}
