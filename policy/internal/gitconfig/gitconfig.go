// Package gitconfig reads git's config format.
//
// A setting that git sees and sbx misses would be a hole, so this follows git's
// grammar exactly, old forms included, where INI libraries give up or differ.
package gitconfig

import "strings"

// Setting is one assignment. Section and Key are lower case, and the
// subsection is left out.
type Setting struct{ Section, Key, Value string }

// IsInclude reports whether Value names a further config file, under whatever condition.
func (s Setting) IsInclude() bool {
	return (s.Section == "include" || s.Section == "includeif") && s.Key == "path"
}

// Parse returns the settings in order. It skips a line that it cannot read:
// git refuses such a file, but would obey the rest once the line is repaired.
func Parse(text string) []Setting {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	var settings []Setting
	var section string
	for {
		text = strings.TrimLeft(text, blank+"\n")
		switch {
		case text == "":
			return settings
		case text[0] == '[':
			section, text = header(text[1:])
		default:
			var key, value string
			key, text = name(text)
			if rest, ok := strings.CutPrefix(strings.TrimLeft(text, blank), "="); ok && key != "" {
				value, text = unquote(rest)
				settings = append(settings, Setting{section, key, value})
			} else {
				_, text, _ = strings.Cut(text, "\n")
			}
		}
	}
}

const blank = " \t\r"

func name(text string) (name, rest string) {
	rest = strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-")
	return strings.ToLower(text[:len(text)-len(rest)]), rest
}

func header(text string) (section, rest string) {
	section, text = name(text)
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', c == ']' && !quoted:
			return section, text[i+1:]
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		}
	}
	return section, ""
}

func unquote(text string) (value, rest string) {
	var out []byte
	quoted, kept := false, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			_, rest, _ = strings.Cut(text[i:], "\n")
			return string(out[:kept]), rest
		case !quoted && strings.IndexByte(blank, c) >= 0:
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(text):
			i++
			if at := strings.IndexByte("ntb", text[i]); at >= 0 {
				out = append(out, "\n\t\b"[at])
			} else if text[i] != '\n' {
				out = append(out, text[i])
			}
		default:
			out = append(out, c)
		}
		kept = len(out)
	}
	return string(out[:kept]), ""
}
