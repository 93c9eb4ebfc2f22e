// Package shelltext reads shell text by guesswork, and writes text so that
// neither a shell nor a terminal takes it for more than text.
//
// It has no compatibility promise.
package shelltext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Commands cuts shell text into simple commands, and those into words at any of
// the blanks. It honours quotes and backslashes, and expands nothing.
func Commands(text, blanks string) (commands [][]string) {
	var words []string
	var word strings.Builder
	var quote byte
	endWord := func() {
		if word.Len() > 0 {
			words = append(words, word.String())
			word.Reset()
		}
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'' && i+1 < len(text):
			i++
			word.WriteByte(text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word.WriteByte(c)
		case c == '\'', c == '"':
			quote = c
		case strings.IndexByte(blanks, c) >= 0:
			endWord()
		case strings.IndexByte("\n;&|()<>`", c) >= 0:
			endWord()
			commands, words = append(commands, words), nil
		default:
			word.WriteByte(c)
		}
	}
	endWord()
	return append(commands, words)
}

// Unquoted drops every quote and backslash, so that Commands also finds what a
// nested shell would be given.
func Unquoted(text string) string {
	return strings.NewReplacer("\\\n", "", `\`, "", `'`, "", `"`, "").Replace(text)
}

// Quote makes text one word for any POSIX shell and for fish.
func Quote(text string) string {
	if text == "" {
		return "''"
	}
	if text[0] != '=' && !strings.ContainsFunc(text, needsQuotes) { // zsh expands =name
		return text
	}
	// No two quotes meet, which zsh can be set to read as one.
	var word strings.Builder
	inQuotes := false
	for i := range len(text) {
		// Between quotes, fish takes a backslash before a backslash or a quote for an escape.
		beforeSpecial := i+1 == len(text) || text[i+1] == '\\' || text[i+1] == '\''
		escapesInFish := text[i] == '\\' && beforeSpecial
		outside := text[i] == '\'' || escapesInFish
		if outside == inQuotes {
			word.WriteByte('\'')
			inQuotes = !inQuotes
		}
		if outside {
			word.WriteByte('\\')
		}
		word.WriteByte(text[i])
	}
	if inQuotes {
		word.WriteByte('\'')
	}
	return word.String()
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@+,=", r)
}

// QuoteVisibly is Quote for a word that a person reads and may copy. What a
// terminal would not show is written in the $'...' form of bash and zsh.
func QuoteVisibly(text string) string {
	if Printable(text) == text {
		return Quote(text)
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

// Join makes a command line of the words, for a shell to read.
func Join(words []string) string { return Line(words, Quote) }

// Line makes a command line of the words, each as quote gives it.
func Line(words []string, quote func(string) string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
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
