package toolconfig

import (
	"path"
	"slices"
	"strings"
)

// format reads a file into a tree, and writes the tree back. A copy is written from
// the tree alone, so it holds nothing that has not been judged.
type format interface {
	read(text string, d *document)
	write(out *strings.Builder, root *node)
}

// document is a file as far as it was understood.
type document struct {
	root *node
	// unsafe is set if what was left out could hold a secret.
	unsafe bool
}

// comment takes note of one. People keep their old tokens there.
func (d *document) comment(text string) {
	isOldSigningKey := strings.HasPrefix(strings.ToLower(strings.TrimLeft(text, "#; \t")), "signingkey")
	d.unsafe = d.unsafe || !isOldSigningKey && looksSecret(text)
}

// skip takes note of text that the format cannot read.
func (d *document) skip() { d.unsafe = true }

type kind uint8

const (
	quoted    kind = iota // a value that is text
	literal               // a value that was written without quotes, and could be a number
	bare                  // a key with no value
	attribute             // of XML
	table
	list
)

// node is a setting, or a group of them. The members of a list have no key.
type node struct {
	kind       kind
	key, value string
	parent     *node
	children   []*node
}

func (n *node) add(k kind, key, value string) *node {
	child := &node{kind: k, key: key, value: value, parent: n}
	n.children = append(n.children, child)
	return child
}

// group returns the child with this key, which it adds if there is none.
func (n *node) group(k kind, key string) *node {
	for _, child := range n.children {
		if child.key == key && child.isGroup() {
			return child
		}
	}
	return n.add(k, key, "")
}

func (n *node) isGroup() bool { return n.kind == table || n.kind == list }

// find follows keys, in any case, and returns the last setting of that name. A nil node has none.
func (n *node) find(keys ...string) *node {
	if n == nil || len(keys) == 0 {
		return n
	}
	for _, child := range slices.Backward(n.children) {
		if strings.EqualFold(child.key, keys[0]) {
			return child.find(keys[1:]...)
		}
	}
	return nil
}

// get returns the value that find leads to, or "".
func (n *node) get(keys ...string) string {
	if found := n.find(keys...); found != nil {
		return found.value
	}
	return ""
}

func (n *node) root() *node {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

// all yields n and all that lies beneath it.
func (n *node) all(yield func(*node) bool) { n.visit(yield) }

func (n *node) visit(yield func(*node) bool) bool {
	return yield(n) && !slices.ContainsFunc(n.children, func(child *node) bool { return !child.visit(yield) })
}

// name is what the setting is called. That is its key, but in <add key="NAME" value="..."/>,
// in npm's //HOST/:NAME and in a list.
func (n *node) name() string {
	switch {
	case n.kind == attribute && n.key == "value" && n.parent.get("key") != "":
		return n.parent.get("key")
	case strings.HasPrefix(n.key, "//") && !n.isGroup():
		_, name, _ := strings.CutLast(n.key, ":")
		return name
	case n.parent != nil && n.parent.kind == list:
		return n.parent.name()
	}
	return n.key
}

// is matches patterns such as "http/*", which name a setting and the groups right above
// it, in any case. One that starts with ! is an exception to those before it.
func (n *node) is(patterns string) (matched bool) {
	for pattern := range strings.FieldsSeq(patterns) {
		if pattern, isException := strings.CutPrefix(pattern, "!"); n.matches(pattern) {
			matched = !isException
		}
	}
	return matched
}

func (n *node) matches(pattern string) bool {
	if n.parent == nil {
		return false
	}
	above, last, nested := strings.CutLast(pattern, "/")
	if !nested {
		last = pattern
	}
	same := last == "*" || strings.EqualFold(last, n.name())
	if !same && strings.Contains(last, "*") {
		same, _ = path.Match(strings.ToLower(last), strings.ToLower(n.name())) // the patterns are the table's
	}
	return same && (!nested || n.parent.matches(above))
}
