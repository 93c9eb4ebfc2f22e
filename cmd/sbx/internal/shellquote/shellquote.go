// Package shellquote writes words so that sh, bash, zsh and fish read them back unchanged.
package shellquote

import "strings"

// plainBytes mean nothing special to any of the shells, but for a leading "=", which zsh expands.
const plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./="

// Join quotes the words that need it, and separates them with spaces.
func Join(words []string) string {
	var line strings.Builder
	for i, word := range words {
		if i > 0 {
			line.WriteByte(' ')
		}
		quote(&line, word)
	}
	return line.String()
}

// quote leaves backslashes outside the quotes, where fish agrees with the others
// on them. No two quotes meet, which zsh can be set to read as one.
func quote(line *strings.Builder, word string) {
	if word == "" {
		line.WriteString("''")
		return
	}
	if word[0] != '=' && strings.Trim(word, plainBytes) == "" {
		line.WriteString(word)
		return
	}
	for word != "" {
		n := strings.IndexAny(word, `\'`)
		if n < 0 {
			n = len(word)
		}
		if n == 0 {
			n = 1
			line.WriteString(`\` + word[:n])
		} else {
			line.WriteString("'" + word[:n] + "'")
		}
		word = word[n:]
	}
}
