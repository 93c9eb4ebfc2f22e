package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode"
)

// printJSON writes one value to stdout, on one line unless indent is set.
func printJSON(value any, indent string) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}

// shellLine quotes words for any POSIX shell. Backslashes stay outside the
// quotes, where fish agrees on them, and no two quotes meet, which zsh can be
// set to read as one.
func shellLine(words []string) string {
	var line strings.Builder
	for i, word := range words {
		if i > 0 {
			line.WriteByte(' ')
		}
		if word == "" {
			line.WriteString("''")
		} else if word[0] != '=' && strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./=") == "" {
			line.WriteString(word)
			continue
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
	return line.String()
}

// tomlString differs from Go's quoting, which has escapes that TOML lacks.
func tomlString(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r == '"', r == '\\':
			quoted.WriteString(`\` + string(r))
		case !unicode.IsPrint(r):
			fmt.Fprintf(&quoted, `\U%08X`, r)
		default:
			quoted.WriteRune(r)
		}
	}
	return `"` + quoted.String() + `"`
}
