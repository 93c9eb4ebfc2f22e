package toolconfig

import (
	"strconv"
	"strings"
)

// xmlFormat takes an element for a value if it holds only text. It does without
// encoding/xml, whose initialisation every start would pay.
type xmlFormat struct{}

const xmlBlank = " \t\n"

func (xmlFormat) read(text string, d *document) {
	at, depth := d.root, 0
	for ok := true; ok && depth <= maxNesting; {
		var part string
		if part, text, ok = strings.Cut(text, "<"); !ok && depth == 0 && strings.TrimSpace(at.value+part) == "" {
			return
		}
		at.value += xmlUnescape(part)
		switch {
		case !ok:
		case strings.HasPrefix(text, "!--"):
			part, text, ok = strings.Cut(text, "-->")
			d.comment(part)
		case strings.HasPrefix(text, "?"):
			part, text, ok = strings.Cut(text, "?>")
			d.comment(part)
		case strings.HasPrefix(text, "![CDATA["):
			part, text, ok = strings.Cut(text[len("![CDATA["):], "]]>")
			at.value += part
		case strings.HasPrefix(text, "/"):
			part, text, ok = strings.Cut(text[1:], ">")
			if ok = ok && depth > 0 && strings.TrimSpace(part) == at.key; ok {
				endElement(at, d)
				at, depth = at.parent, depth-1
			}
		default:
			var element *node
			element, text = startElement(at, text)
			if rest, isEmpty := strings.CutPrefix(text, "/>"); isEmpty {
				text, ok = rest, element != nil
			} else if text, ok = strings.CutPrefix(text, ">"); ok && element != nil {
				at, depth = element, depth+1
			}
		}
	}
	d.root.children = nil // the tool would refuse it too
	d.skip()
}

// startElement reads a tag's name and attributes. It returns nil and "" for a tag that is not well formed.
func startElement(parent *node, text string) (element *node, rest string) {
	name := func() (name string) {
		end := max(0, strings.IndexAny(text, xmlBlank+`=/<>!"'&`))
		name, text = text[:end], strings.TrimLeft(text[end:], xmlBlank)
		return name
	}
	if element = parent.add(table, name(), ""); element.key == "" {
		return nil, ""
	}
	for key := name(); key != ""; key = name() {
		inQuotes, assigns := strings.CutPrefix(text, "=")
		if inQuotes = strings.TrimLeft(inQuotes, xmlBlank); !assigns || strings.IndexAny(inQuotes, `"'`) != 0 {
			return nil, ""
		}
		value, after, _ := strings.Cut(inQuotes[1:], inQuotes[:1])
		element.add(attribute, key, xmlUnescape(value))
		text = strings.TrimLeft(after, xmlBlank)
	}
	return element, text
}

func xmlUnescape(text string) string {
	parts := strings.Split(text, "&")
	for i, part := range parts[1:] {
		entity, rest, _ := strings.Cut(part, ";")
		meant := map[string]string{"amp": "&", "lt": "<", "gt": ">", "quot": `"`, "apos": "'"}[entity]
		digits, base := strings.TrimPrefix(entity, "#"), 10
		if hex, ok := strings.CutPrefix(digits, "x"); ok {
			digits, base = hex, 16
		}
		if code, err := strconv.ParseInt(digits, base, 32); err == nil && code > 0 {
			meant = string(rune(code))
		}
		parts[i+1] = meant + rest
	}
	return strings.Join(parts, "")
}

func endElement(n *node, d *document) {
	if n.value = strings.TrimSpace(n.value); n.value != "" && len(n.children) == 0 {
		n.kind = quoted
	} else if n.value != "" {
		d.skip() // text beside attributes or elements
	}
}

func (f xmlFormat) write(out *strings.Builder, group *node) {
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;").Replace
	for _, n := range group.children {
		if n.kind == attribute {
			continue
		}
		out.WriteString("<" + n.key)
		for _, a := range n.children {
			if a.kind == attribute {
				out.WriteString(" " + a.key + `="` + escape(a.value) + `"`)
			}
		}
		out.WriteString(">" + escape(n.value))
		f.write(out, n)
		out.WriteString("</" + n.key + ">\n")
	}
}
