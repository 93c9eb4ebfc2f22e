package main

import (
	"encoding/json"
	"os"
)

// printJSON writes one value to stdout, on one line unless indent is set.
func printJSON(value any, indent string) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}
