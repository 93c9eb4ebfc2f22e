package mask

import (
	"strings"
)

const (
	blanks      = " \t\u00a0"
	capitals    = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	nameLetters = capitals + "abcdefghijklmnopqrstuvwxyz.-"
)

// copyEnv keeps the assignments of an env file. Unlike the reader behind
// --env-file it refuses nothing and expands nothing: the project's own library
// will read the copy, by its own rules.
func copyEnv(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	var out strings.Builder
	for text != "" {
		var a assignment
		if a, text = nextAssignment(text); a.name != "" {
			out.WriteString(a.lead + a.name + "=" + a.quote + redact(a.name, a.value) + a.quote + "\n")
		}
	}
	return out.String()
}

type assignment struct{ lead, name, quote, value string }

// nextAssignment reads one line, and those that its value runs on to. The name is empty if it is no assignment.
func nextAssignment(text string) (a assignment, rest string) {
	text = strings.TrimLeft(text, blanks)
	if after, exported := strings.CutPrefix(text, "export "); exported {
		a.lead, text = "export ", strings.TrimLeft(after, blanks)
	}
	name := text[:len(text)-len(strings.TrimLeft(text, nameLetters))]
	text = strings.TrimLeft(text[len(name):], blanks)
	if name == "" || text == "" || !strings.Contains("=:", text[:1]) {
		_, rest, _ = strings.Cut(text, "\n")
		return assignment{}, rest
	}
	text = strings.TrimLeft(text[1:], blanks)
	if text != "" && strings.Contains("\"'`", text[:1]) {
		a.quote = text[:1]
		a.value, text = cutQuoted(text[1:], text[0])
		_, rest, _ = strings.Cut(text, "\n")
	} else {
		a.value, rest = cutUnquoted(text)
	}
	// The last line of a key that was pasted without quotes is base64, and ends in = too.
	mayBeBase64 := a.quote == "" && strings.Trim(a.value, "=") == "" && strings.Trim(name, capitals) != ""
	if !mayBeBase64 {
		a.name = name
	}
	return a, rest
}

// cutQuoted takes all that is left if the quote does not close.
func cutQuoted(text string, quote byte) (value, rest string) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case quote:
			return text[:i], text[i+1:]
		}
	}
	return text + "\n", ""
}

// cutUnquoted follows a backslash at the end of a line, as shells and Java do.
func cutUnquoted(text string) (value, rest string) {
	value, rest, _ = strings.Cut(text, "\n")
	for line := value; strings.HasSuffix(line, `\`) && rest != ""; {
		line, rest, _ = strings.Cut(rest, "\n")
		value = text[:len(text)-len(rest)]
	}
	value, _, _ = strings.Cut(value, " #")
	return strings.TrimRight(value, blanks), rest
}
