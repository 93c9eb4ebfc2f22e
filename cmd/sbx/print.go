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
