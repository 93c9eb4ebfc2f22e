package config

import (
	"bytes"
	"errors"

	"github.com/pelletier/go-toml/v2/unstable"
)

// node is a TOML value with its line, which go-toml's decoder does not keep.
type node struct {
	// kind is Table for tables of every spelling, and Array for arrays of them.
	kind unstable.Kind
	line int
	// name is its key in the table that holds it.
	name, text string
	children   []*node
	byName     map[string]*node
	// written is unset on a table that only a longer key implies.
	written bool
}

type treeBuilder struct {
	parser unstable.Parser
	// at is the line that holds offset. Both only move forward.
	at     place
	offset int
	nodes  int
	// unused is memory for further nodes.
	unused []node
}

// maxNodes leaves room for the keys and tables around maxEntries values.
const maxNodes = 4 * maxEntries

func parseTOML(name string, text []byte) (*node, error) {
	b := treeBuilder{at: place{name, 1}}
	b.parser.Reset(text)
	root := &node{kind: unstable.Table}
	for table := root; b.parser.NextExpression(); {
		var err error
		if expression := b.parser.Expression(); expression.Kind == unstable.KeyValue {
			err = b.assign(table, expression)
		} else {
			table, err = b.header(root, expression)
		}
		if err != nil {
			return nil, err
		}
	}
	err := b.parser.Error()
	if err == nil {
		return root, nil
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](err); ok {
		// The highlight is a part of text, so their capacities end together.
		b.advance(min(cap(text)-cap(syntax.Highlight), len(text)-1))
		if rest := text[b.offset:]; bytes.HasPrefix(rest, []byte("\u00a0")) {
			return nil, b.at.errorf("TOML takes no no-break space here: type a plain space in its place")
		}
	}
	return nil, b.at.errorf("%w: correct the TOML", err)
}

func (b *treeBuilder) advance(offset int) {
	if offset > b.offset {
		b.at.line += bytes.Count(b.parser.Data()[b.offset:offset], []byte("\n"))
		b.offset = offset
	}
}

func (b *treeBuilder) add(parent *node, name string) (*node, error) {
	if b.nodes++; b.nodes > maxNodes {
		return nil, tooMany(b.at)
	}
	if len(b.unused) == 0 {
		b.unused = make([]node, min(b.nodes, 256))
	}
	n := &b.unused[0]
	*n, b.unused = node{kind: unstable.Table, line: b.at.line, name: name}, b.unused[1:]
	parent.children = append(parent.children, n)
	if parent.kind == unstable.Table {
		if parent.byName == nil {
			parent.byName = map[string]*node{}
		}
		parent.byName[name] = n
	}
	return n, nil
}

func tooMany(at place) error {
	return at.errorf("the file has over %d entries: name folders or globs in place of files", maxEntries)
}

// descend returns the node at an expression's dotted key, making what is missing.
func (b *treeBuilder) descend(n *node, expression *unstable.Node) (_ *node, err error) {
	for key := expression.Key(); key.Next() && err == nil; {
		b.advance(int(key.Node().Raw.Offset))
		if n.kind == unstable.Array && !n.written {
			n = n.children[len(n.children)-1]
		}
		if n.kind != unstable.Table {
			return nil, b.twice(n)
		}
		name := string(key.Node().Data)
		if child := n.byName[name]; child != nil {
			n = child
		} else {
			n, err = b.add(n, name)
		}
	}
	return n, err
}

func (b *treeBuilder) twice(n *node) error {
	return b.at.errorf("%.40q is already set on line %d: keep one", n.name, n.line)
}

func (n *node) fresh() bool { return !n.written && len(n.children) == 0 }

func (b *treeBuilder) header(root *node, expression *unstable.Node) (*node, error) {
	n, err := b.descend(root, expression)
	switch {
	case err != nil:
		return nil, err
	case n.written:
	case expression.Kind == unstable.ArrayTable && (n.fresh() || n.kind == unstable.Array):
		n.kind = unstable.Array
		return b.add(n, n.name)
	case expression.Kind == unstable.Table && n.kind == unstable.Table:
		n.written = true
		return n, nil
	}
	return nil, b.twice(n)
}

func (b *treeBuilder) assign(table *node, expression *unstable.Node) error {
	n, err := b.descend(table, expression)
	if err != nil {
		return err
	}
	if !n.fresh() {
		return b.twice(n)
	}
	return b.fill(n, expression.Value())
}

func (b *treeBuilder) fill(n *node, value *unstable.Node) (err error) {
	n.written = true
	if value.Kind != unstable.InlineTable {
		n.kind, n.text = value.Kind, string(value.Data)
	}
	for children := value.Children(); err == nil && children.Next(); {
		if n.kind == unstable.Table {
			err = b.assign(n, children.Node())
			continue
		}
		b.advance(int(children.Node().Raw.Offset))
		var item *node
		if item, err = b.add(n, n.name); err == nil {
			err = b.fill(item, children.Node())
		}
	}
	return err
}
