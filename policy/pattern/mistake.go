package pattern

import (
	"strings"
	"unicode"
)

// PathMistake says why a deny rule's path or glob would not match what its writer
// must have meant, and how to write it. It returns "" if it sees no reason.
func PathMistake(text string) string {
	names := strings.Split(text, "/")
	for _, name := range names {
		if name != strings.TrimSpace(name) {
			return "a name starts or ends with a blank: remove it, or write [ ] for one that is meant"
		}
	}
	outside, escapesLetter := outsideGroups(text)
	switch {
	case escapesLetter, strings.Contains(text, `\`) && !IsGlob(text):
		return `\ parts no folders: write /`
	case strings.Contains(outside, ","):
		return "a comma does not part paths: give each by itself, or write [,] for one that is meant"
	case len(text) > 1 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1]:
		return "the quotes would be part of the name: remove them"
	case strings.ContainsFunc(text, func(r rune) bool { return r == '\r' || r == '\uFEFF' || r == '\u200B' }):
		return "it holds a character that cannot be seen: type it again"
	}
	for name := range strings.SplitSeq(outside, "/") {
		if name != "**" && strings.Contains(name, "**") {
			return "** reaches into folders only as a whole name: write **/*.ext, or * for one folder"
		}
	}
	return ""
}

// outsideGroups returns a glob with _ for each class, escape and list in braces.
func outsideGroups(glob string) (outside string, escapesLetter bool) {
	var out strings.Builder
	braces := 0
	for i := 0; i < len(glob); i++ {
		c := glob[i]
		switch end := strings.IndexByte(glob[i:], ']'); {
		case c == '\\' && i+1 < len(glob):
			i++
			escapesLetter = escapesLetter || unicode.IsLetter(rune(glob[i])) || unicode.IsDigit(rune(glob[i]))
			c = '_'
		case c == '[' && end > 0:
			i, c = i+end, '_'
		case c == '{':
			braces++
		case c == '}' && braces > 0:
			braces, c = braces-1, '_'
		}
		if braces == 0 {
			out.WriteByte(c)
		}
	}
	return out.String(), escapesLetter
}

// CommandMistake is PathMistake for a command pattern.
func CommandMistake(text string) string {
	text = strings.TrimSpace(text)
	program, _, _ := strings.Cut(text, " ")
	switch {
	case text == "":
		return "it names no program: give one, or drop it"
	case strings.Contains(text, "  ") || strings.Contains(text, "\t") || strings.Contains(text, "\u00a0"):
		return `arguments are joined by one space: write one, or "\ " for each further space in an argument`
	case strings.HasSuffix(program, ","):
		return "a comma does not part patterns: give each by itself"
	case text[0] == '^':
		return "it is no regular expression: drop the ^, and write * for any text"
	}
	return ""
}
