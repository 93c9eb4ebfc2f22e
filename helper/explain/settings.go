package explain

import (
	"fmt"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy/realpath"
)

// Setting is a flag as a settings file has it.
type Setting struct {
	Key string
	// Value is TOML: the key's value, or one item of it.
	Value string
}

// IsList reports whether the key takes a list.
func (s Setting) IsList() bool {
	return !slices.Contains([]string{"policy", "timeout"}, s.Key) && s.Value != "true"
}

// Settings yields what the flags of a denial stand for.
func Settings(flags []string, workspace string) iter.Seq[Setting] {
	return func(yield func(Setting) bool) {
		for i := 0; i < len(flags); i++ {
			s := Setting{strings.ReplaceAll(strings.TrimPrefix(flags[i], "--"), "-", "_"), "true"}
			if i+1 < len(flags) && !strings.HasPrefix(flags[i+1], "--") {
				if i++; s.Key == "allow_port" {
					s.Value = flags[i]
				} else {
					s.Value = TOMLString(homeRelative(Relative(flags[i], workspace)))
				}
			}
			if !yield(s) {
				return
			}
		}
	}
}

// NamesWorkspace reports a hint that no key stands for.
func NamesWorkspace(flags []string) bool { return slices.Contains(flags, string(flagWorkspace)) }

// AskUser words flags for an agent, which cannot give any.
func AskUser(flags []string, workspace string) string {
	if NamesWorkspace(flags) {
		return "the user has to start the agent with SBX_WORKSPACE=" + Flags(flags[len(flags)-1:], "")
	}
	var keys []Setting
	values := map[string][]string{}
	for s := range Settings(flags, workspace) {
		if values[s.Key] == nil {
			keys = append(keys, s)
		}
		values[s.Key] = append(values[s.Key], s.Value)
	}
	var lines []string
	for _, s := range keys {
		if s.IsList() {
			s.Value = "[" + strings.Join(values[s.Key], ", ") + "]"
		}
		lines = append(lines, s.Key+" = "+s.Value)
	}
	return "the user has to add " + strings.Join(lines, " and ") + " to " + path.Join(workspace, ".sbx.toml") + ", and run sbx trust"
}

// homeRelative keeps the user's name out of a file that a team shares.
func homeRelative(p string) string {
	if home := os.Getenv("HOME"); strings.HasPrefix(home, "/") {
		if rest, ok := strings.CutPrefix(p, realpath.Of(home)+"/"); ok {
			return "~/" + rest
		}
	}
	return p
}

// TOMLString differs from Go's quoting, which has escapes that TOML lacks.
func TOMLString(text string) string {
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
