package toolconfig

import (
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// yamlFormat is the part of YAML that settings are written in: nested maps and lists, with
// each value on one line. A list or map in brackets is one value.
type yamlFormat struct{}

func (yamlFormat) read(text string, d *document) {
	type level struct {
		indent int
		*node
	}
	open := []level{{-1, d.root}}
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line == "---" {
			d.comment(line)
			continue
		}
		// A list may be indented no further than its key, so its dash counts as a half step.
		rest, isItem := strings.CutPrefix(line+" ", "- ")
		if indent *= 2; isItem {
			indent++
		}
		for open[len(open)-1].indent >= indent {
			open = open[:len(open)-1]
		}
		parent := open[len(open)-1].node
		if parent == nil || !parent.isGroup() || len(open) > maxNesting {
			d.skip() // a value that goes on, or a part of what was skipped
			continue
		}
		_, key, afterKey, ok := scalar(strings.TrimLeft(rest, " "), ": ", " #")
		value, assigns := strings.CutPrefix(afterKey, ": ")
		if isItem {
			parent.kind = list
			if !assigns {
				open = append(open, level{indent, yamlValue(d, parent, "", rest)})
				continue
			}
			parent = parent.add(table, "", "")
			open = append(open, level{indent, parent})
			indent += 2*(len(line)+1-len(strings.TrimLeft(rest, " "))) - 1
		}
		if !ok || !assigns {
			d.skip()
			open = append(open, level{indent, nil})
			continue
		}
		open = append(open, level{indent, yamlValue(d, parent, key, value)})
	}
}

// yamlValue returns nil for what it cannot read: anchors, tags and blocks of text.
func yamlValue(d *document, parent *node, key, text string) *node {
	text = strings.TrimSpace(text)
	k, value, rest, ok := scalar(text, " #")
	switch {
	case text == "" || text[0] == '#':
		d.comment(text)
		return parent.add(table, key, "")
	case !ok, strings.IndexByte("&*!|>", text[0]) >= 0, strings.IndexByte("[{", text[0]) >= 0 && !isClosed(value):
		d.skip()
		return nil
	}
	d.comment(rest)
	return parent.add(k, key, value)
}

// isClosed reports a list or map in brackets that ends on its line, and can stay as it is.
func isClosed(value string) bool {
	return strings.IndexByte("]}", value[len(value)-1]) >= 0 && !looksSecret(value)
}

func (f yamlFormat) write(out *strings.Builder, root *node) { f.writeAt(out, root, "") }

func (f yamlFormat) writeAt(out *strings.Builder, group *node, indent string) {
	for _, n := range group.children {
		if group.kind == list {
			out.WriteString(indent + "-")
		} else {
			out.WriteString(indent + quote(n.key) + ":")
		}
		if !n.isGroup() {
			out.WriteString(" " + n.written())
		}
		out.WriteString("\n")
		f.writeAt(out, n, indent+"  ")
	}
}

// tomlFormat writes each table inline, which needs no order among them.
type tomlFormat struct{}

func (tomlFormat) read(text string, d *document) {
	for line := range strings.Lines(text) {
		_, comment, _ := strings.Cut(line, "#")
		d.comment(comment)
	}
	// The parser calls itself for each bracket.
	const maxBrackets = 10_000
	if strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets {
		d.skip()
		return
	}
	var p unstable.Parser
	p.Reset([]byte(text))
	for group := d.root; p.NextExpression(); {
		switch e := p.Expression(); e.Kind { //nolint:exhaustive // no other kind is an expression
		case unstable.KeyValue:
			tomlAssign(group, e)
		case unstable.Table:
			parent, key := tomlDescend(d.root, e)
			group = parent.group(table, key)
		case unstable.ArrayTable:
			parent, key := tomlDescend(d.root, e)
			group = parent.group(list, key).add(table, "", "")
		}
	}
	if p.Error() != nil {
		d.skip()
	}
}

// tomlDescend follows a dotted key up to its last part.
func tomlDescend(group *node, e *unstable.Node) (parent *node, last string) {
	for keys := e.Key(); keys.Next(); {
		if last = string(keys.Node().Data); keys.IsLast() {
			break
		}
		if group = group.group(table, last); group.kind == list && len(group.children) > 0 {
			group = group.children[len(group.children)-1]
		}
	}
	return group, last
}

func tomlAssign(group *node, e *unstable.Node) {
	parent, key := tomlDescend(group, e)
	tomlValue(parent, key, e.Value())
}

func tomlValue(parent *node, key string, value *unstable.Node) {
	switch value.Kind { //nolint:exhaustive // the rest are written as they were
	case unstable.String:
		parent.add(quoted, key, string(value.Data))
	case unstable.Array:
		for n, members := parent.add(list, key, ""), value.Children(); members.Next(); {
			tomlValue(n, "", members.Node())
		}
	case unstable.InlineTable:
		for n, members := parent.add(table, key, ""), value.Children(); members.Next(); {
			tomlAssign(n, members.Node())
		}
	default:
		parent.add(literal, key, string(value.Data))
	}
}

func (f tomlFormat) write(out *strings.Builder, root *node) {
	for _, n := range root.children {
		if root.find(n.key) == n { // it may come from two files
			out.WriteString(quote(n.key) + " = " + f.inline(n) + "\n")
		}
	}
}

func (f tomlFormat) inline(n *node) string {
	if !n.isGroup() {
		return n.written()
	}
	members := make([]string, len(n.children))
	for i, child := range n.children {
		if members[i] = f.inline(child); n.kind == table {
			members[i] = quote(child.key) + " = " + members[i]
		}
	}
	if n.kind == list {
		return "[" + strings.Join(members, ", ") + "]"
	}
	return "{ " + strings.Join(members, ", ") + " }"
}
