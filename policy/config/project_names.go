package config

import (
	"path"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/sbx/sbx/policy/realpath"
)

// Agents keep each project's sessions in a directory that they name after it. The
// built-in profiles open this project's alone, by a placeholder for that name.

// nameProject fills in the placeholders.
func nameProject(layers [][]entry, workspace string) {
	for _, layer := range layers {
		for i, e := range layer {
			if text, ok := e.value.(string); ok && e.from.role == builtIn && strings.Contains(text, "<") {
				dir, _ := realpath.Existing(workspace) // one that cannot be found is for the policy to refuse
				layer[i].value = strings.NewReplacer("<claude-project>", claudeProject(dir), "<gemini-project>", geminiProject(dir)).Replace(text)
			}
		}
	}
}

// claudeProject is the whole path. Claude Code cuts a long one short, and adds a hash.
func claudeProject(dir string) string {
	const longest = 200
	if name := dashed(dir); len(name) <= longest {
		return name
	}
	return dashed(dir)[:longest] + "-*"
}

// geminiProject is the last name. Gemini CLI numbers the projects that share one.
func geminiProject(dir string) string {
	words := strings.FieldsFunc(dashed(strings.ToLower(path.Base(dir))), func(r rune) bool { return r == '-' })
	if len(words) == 0 {
		words = []string{"project"}
	}
	return strings.Join(words, "-") + "{,-[0-9],-[0-9][0-9]}"
}

// dashed keeps ASCII letters and digits. Anything else becomes as many dashes as it is long in JavaScript.
func dashed(text string) string {
	var name strings.Builder
	for _, r := range text {
		if r <= unicode.MaxASCII && unicode.In(r, unicode.Letter, unicode.Digit) {
			name.WriteRune(r)
		} else {
			name.WriteString(strings.Repeat("-", utf16.RuneLen(r)))
		}
	}
	return name.String()
}
