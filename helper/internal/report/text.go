package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxLines is how many denials a failed run prints.
	maxLines = 5
	// maxWords is the length of the longest hint that is fit for one line.
	maxWords = 10
)

// Lines words the denials for a terminal, with paths relative to the workspace.
// unlisted counts further ones.
func Lines(denials []Denial, unlisted int, workspace string) (lines []string) {
	shown := min(len(denials), maxLines)
	for _, d := range denials[:shown] {
		line := "denied " + d.Subject(workspace) + ": " + d.Reason
		if len(d.Allow) > maxWords {
			line += " (sbx learn lists what to allow)"
		} else if len(d.Allow) > 0 {
			line += " (allow with " + d.Flags(workspace) + ")"
		}
		lines = append(lines, line)
	}
	for _, d := range denials[shown:] {
		unlisted += 1 + d.More
	}
	if unlisted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more (sbx learn lists them)", unlisted))
	}
	return lines
}

// Subject words what was denied, such as "write out/a and 2 more".
func (d Denial) Subject(workspace string) string {
	text := d.Action + " " + Relative(d.Target, workspace)
	if d.More > 0 {
		text += fmt.Sprintf(" and %d more", d.More)
	}
	return Printable(text)
}

// Flags is Allow as shell text.
func (d Denial) Flags(workspace string) string {
	words := slices.Clone(d.Allow)
	for i, word := range words {
		words[i] = Quote(Relative(word, workspace))
	}
	return strings.Join(words, " ")
}

// Relative shortens a path in the workspace, which is where flags take it from,
// unless a flag would read its first character as something else.
func Relative(p, workspace string) string {
	if rel, ok := strings.CutPrefix(p, workspace+"/"); ok && workspace != "" && rel != "" && !strings.ContainsAny(rel[:1], "~@-!$") {
		return rel
	}
	return p
}

// Quote makes text one word of a shell line.
func Quote(text string) string {
	switch {
	case text != "" && !strings.ContainsFunc(text, needsQuotes):
		return text
	case Printable(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var quoted strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	return "$'" + quoted.String() + "'"
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@+,", r)
}

// Printable escapes whatever a terminal could take for a command or a new line.
func Printable(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && r != utf8.RuneError {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}
