package toolconfig

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/internal/gitconfig"
)

// quote writes text as JSON, YAML and TOML all read it.
func quote(text string) string {
	var out strings.Builder
	for _, c := range text {
		switch {
		case c == '"', c == '\\':
			out.WriteString(`\` + string(c))
		case c < ' ', c == 0x7f:
			fmt.Fprintf(&out, `\u%04x`, c)
		default:
			out.WriteRune(c)
		}
	}
	return `"` + out.String() + `"`
}

// scalar reads a word or a quoted text from the start of line, as YAML and Yarn write them.
// A word ends before the first of ends.
func scalar(line string, ends ...string) (k kind, value, rest string, ok bool) {
	switch {
	case strings.HasPrefix(line, `"`):
		in := json.NewDecoder(strings.NewReader(line))
		ok = in.Decode(&value) == nil
		return quoted, value, line[in.InputOffset():], ok
	case strings.HasPrefix(line, "'"):
		end := strings.IndexByte(strings.ReplaceAll(line[1:], "''", "  "), '\'') + 1
		return quoted, strings.ReplaceAll(line[min(1, end):end], "''", "'"), line[end+1:], end > 0
	}
	value = line
	for _, end := range ends {
		value, _, _ = strings.Cut(value, end)
	}
	return literal, strings.TrimSpace(value), line[len(value):], true
}

// npmFormat is that of npm's package ini.
type npmFormat struct{}

func (npmFormat) read(text string, d *document) {
	inSection := false // npm takes no setting from one
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		key, value, assigns := strings.Cut(line, "=")
		_, key, afterKey, _ := scalar(strings.TrimSpace(key), ";", "#")
		_, value, rest, ok := scalar(strings.TrimSpace(value), ";", "#")
		isSwitchName := strings.Contains(key, "-") && strings.Trim(key, "abcdefghijklmnopqrstuvwxyz-") == ""
		inSection = inSection || strings.HasPrefix(line, "[")
		switch {
		case line == "", line[0] == ';', line[0] == '#':
			d.comment(line)
		case inSection, !ok, strings.ContainsAny(key, " \t"), assigns && afterKey != "", !assigns && !isSwitchName:
			d.skip()
		case assigns:
			d.comment(rest)
			d.root.add(quoted, key, value)
		default:
			d.comment(line)
			d.root.add(quoted, key, "true")
		}
	}
}

func (npmFormat) write(out *strings.Builder, root *node) {
	for _, n := range root.children {
		value := n.value
		if strings.ContainsAny(value, ";#\"'\n") || value != strings.TrimSpace(value) {
			value = quote(value)
		}
		out.WriteString(n.key + "=" + value + "\n")
	}
}

// yarnFormat is Yarn 1's: a key, blanks and a value.
type yarnFormat struct{}

func (yarnFormat) read(text string, d *document) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		_, key, rest, keyOK := scalar(line, " ", "\t")
		k, value, rest, ok := scalar(strings.TrimLeft(rest, ": \t"), " #")
		switch {
		case line == "", line[0] == '#':
			d.comment(line)
		case !keyOK, !ok, value == "" && k == literal:
			d.skip()
		default:
			d.comment(rest)
			d.root.add(k, strings.TrimSuffix(key, ":"), value)
		}
	}
}

func (yarnFormat) write(out *strings.Builder, root *node) {
	for _, n := range root.children {
		out.WriteString(quote(n.key) + " " + n.written() + "\n")
	}
}

// written is the value, in quotes if it needs them.
func (n *node) written() string {
	if n.kind == literal {
		return n.value
	}
	return quote(n.value)
}

// pipFormat is that of Python's configparser.
type pipFormat struct{}

func (pipFormat) read(text string, d *document) {
	var section, last *node
	lastIndent := 0
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		line = strings.TrimSpace(line)
		switch at := strings.IndexAny(line, "=:"); {
		case line == "", line[0] == ';', line[0] == '#':
			d.comment(line)
		case last != nil && indent > lastIndent:
			last.value += "\n" + line
		case line[0] == '[' && strings.HasSuffix(line, "]"):
			section, last = d.root.group(table, line[1:len(line)-1]), nil
		case section == nil, at <= 0:
			d.skip()
		default:
			last, lastIndent = section.add(quoted, strings.TrimSpace(line[:at]), strings.TrimSpace(line[at+1:])), indent
		}
	}
}

// write names each section and key once, though they may come from two files.
func (pipFormat) write(out *strings.Builder, root *node) {
	merged := new(node)
	for _, section := range root.children {
		into := merged.group(table, section.key)
		into.children = append(into.children, section.children...)
	}
	for _, section := range merged.children {
		out.WriteString("[" + section.key + "]\n")
		for _, n := range section.children {
			if section.find(n.key) == n {
				out.WriteString(n.key + " = " + strings.ReplaceAll(n.value, "\n", "\n    ") + "\n")
			}
		}
	}
}

// goFormat is NAME=VALUE, with no quotes.
type goFormat struct{}

func (goFormat) read(text string, d *document) {
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), "="); ok && key != "" && isUpper(key[0]) {
			d.root.add(quoted, key, value)
		} else {
			d.comment(line)
		}
	}
}

func (goFormat) write(out *strings.Builder, root *node) {
	for _, n := range root.children {
		out.WriteString(n.key + "=" + n.value + "\n")
	}
}

// propertiesFormat is that of java.util.Properties. Escapes stay as they are, but for those of punctuation.
type propertiesFormat struct{}

func (propertiesFormat) read(text string, d *document) {
	var line string
	for part := range strings.Lines(text + "\n\n") {
		part = strings.TrimLeft(strings.TrimSuffix(part, "\n"), " \t\f")
		if line == "" && (part == "" || part[0] == '#' || part[0] == '!') {
			d.comment(part)
			continue
		}
		line += part
		if continues := (len(part)-len(strings.TrimRight(part, `\`)))%2 == 1; continues {
			line = line[:len(line)-1]
			continue
		}
		if end := strings.IndexAny(line, "=: \t"); end <= 0 || strings.Contains(line[:end], `\`) {
			d.skip()
		} else {
			value := strings.TrimLeft(line[end:], " \t")
			if strings.IndexAny(value, "=:") == 0 {
				value = strings.TrimLeft(value[1:], " \t")
			}
			d.root.add(quoted, line[:end], strings.NewReplacer(`\\`, `\\`, `\:`, ":", `\=`, "=", `\#`, "#", `\!`, "!").Replace(value))
		}
		line = ""
	}
}

func (propertiesFormat) write(out *strings.Builder, root *node) { goFormat{}.write(out, root) }

// gitFormat has each setting under its section, and then its subsection, which may be "".
type gitFormat struct{}

func (gitFormat) read(text string, d *document) {
	var group *node
	for e := range gitconfig.Entries(text) {
		if d.comment(e.Comment); e.Key == "" {
			continue
		}
		if group == nil || group.key != e.Subsection || group.parent.key != e.Section {
			group = d.root.add(table, e.Section, "").add(table, e.Subsection, "")
		}
		if n := group.add(quoted, e.Key, e.Value); e.Bare {
			n.kind = bare
		}
	}
}

func (gitFormat) write(out *strings.Builder, root *node) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, section := range slices.DeleteFunc(root.children, func(n *node) bool { return n.key == "" }) {
		group := section.children[0]
		if out.WriteString("[" + section.key); group.key != "" {
			out.WriteString(` "` + escape.Replace(group.key) + `"`)
		}
		out.WriteString("]\n")
		for _, n := range group.children {
			if out.WriteString("\t" + n.key); n.kind != bare {
				out.WriteString(` = "` + escape.Replace(n.value) + `"`)
			}
			out.WriteString("\n")
		}
	}
}
