//go:build linux && (amd64 || arm64)

package journal

import (
	"hash/maphash"
	"strings"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// tracker follows the records of one run, as they are written or read back.
type tracker struct {
	origins origins
	marks   marks
	// moved has the origins that were renamed with their content not kept, so
	// that only a rename can bring them back.
	moved map[string]bool
}

func (t *tracker) apply(r *record) {
	switch r.kind {
	case kindNoted, kindKept:
		m := markNoted
		if r.kind == kindKept {
			m |= markKept
		}
		if r.state.IsDir() {
			m |= markDir
		}
		t.marks.add(r.path, m)
	case kindExchange:
		t.noteMoved(r.other)
		fallthrough
	case kindRename:
		t.noteMoved(r.path)
		t.origins.exchange(r.path, r.other)
	}
}

func (t *tracker) noteMoved(path string) {
	if origin, settled := t.lookup(path); !settled {
		if t.moved == nil {
			t.moved = map[string]bool{}
		}
		t.moved[origin] = true
	}
}

// lookup returns a path's origin, and whether that is settled: whether the
// journal has all that it will ever need about it.
func (t *tracker) lookup(path string) (origin string, settled bool) {
	// What has been moved out of a directory owes nothing to that one's record.
	origin, top := t.origins.of(path)
	for end := len(origin); end >= max(top, 1); end = strings.LastIndexByte(origin[:end], '/') {
		if m := t.marks.get(origin[:end]); m != 0 {
			return origin, m&markKept != 0
		}
	}
	return origin, false
}

// wasDir reports whether a directory lay at an origin, given that something lies there or beneath it now.
func (t *tracker) wasDir(origin string) bool {
	for at := origin; at != "/"; at = nofollow.Dir(at) {
		if m := t.marks.get(at); at == origin && m != 0 {
			return m&markDir != 0
		} else if m != 0 {
			return m&markKept == 0
		}
	}
	return true
}

// origins is a tree of the paths that renames have touched.
type origins struct {
	// origin is set on a path that has been an end of a rename. Any other has
	// its parent's origin and its own name.
	origin   string
	children map[string]*origins
}

// of returns the origin of a path, and the length of the part that a rename gave it.
func (o *origins) of(path string) (origin string, top int) {
	head, tail := "", path
	for node, rest := o, path; rest != "" && node.children != nil; {
		name, _, _ := strings.Cut(rest[1:], "/")
		if node, rest = node.children[name], rest[1+len(name):]; node == nil {
			break
		} else if node.origin != "" {
			head, tail = node.origin, rest
		}
	}
	return head + tail, len(head)
}

// touched reports whether a rename has ended at or beneath path.
func (o *origins) touched(path string) bool {
	for name := range strings.SplitSeq(path[1:], "/") {
		if o = o.children[name]; o == nil {
			return false
		}
	}
	return true
}

func (o *origins) node(path string) *origins {
	for name := range strings.SplitSeq(path[1:], "/") {
		if o.children == nil {
			o.children = map[string]*origins{}
		}
		if o.children[name] == nil {
			o.children[name] = new(origins)
		}
		o = o.children[name]
	}
	return o
}

// exchange swaps two paths, of which neither lies beneath the other.
func (o *origins) exchange(a, b string) {
	originA, _ := o.of(a)
	originB, _ := o.of(b)
	nodeA, nodeB := o.node(a), o.node(b)
	*nodeA, *nodeB = origins{originB, nodeB.children}, origins{originA, nodeA.children}
}

// inverse returns the mapping from origins to present paths.
func (o *origins) inverse() prefixes {
	p := prefixes{}
	var add func(node *origins, path string)
	add = func(node *origins, path string) {
		if node.origin != "" {
			p[node.origin] = path
		}
		for name, child := range node.children {
			add(child, path+"/"+name)
		}
	}
	add(o, "")
	return p
}

// prefixes maps paths, each with all beneath it, to other paths. The longest that fits counts.
type prefixes map[string]string

func (p prefixes) translate(path string) string {
	for end := len(path); end > 0 && len(p) > 0; end = strings.LastIndexByte(path[:end], '/') {
		if to, ok := p[path[:end]]; ok {
			return to + path[end:]
		}
	}
	return path
}

// mark sums up the records of one origin.
type mark uint64

const (
	markNoted mark = 1 << iota // it has a record
	markKept                   // one of them is a kindKept
	markDir                    // it was a directory
	markBits  = markNoted | markKept | markDir
)

// marks maps origins to their marks, in 16 MiB for a million. A Go map of the
// paths would take ten times that. Each slot is a hash with the mark in its low
// bits. The seed is random, so a collision among a million has a chance of one
// in four million.
type marks struct {
	seed  maphash.Seed
	slots []mark
	used  int
	// lengths says how long the origins are. It spares a deep path a hash for each of its directories.
	lengths []bool
}

// find returns the slot that has the hash, or else a free one.
func (m *marks) find(hash mark) *mark {
	for i := int(hash >> 32); ; i++ {
		if slot := &m.slots[i&(len(m.slots)-1)]; *slot == 0 || *slot&^markBits == hash {
			return slot
		}
	}
}

func (m *marks) hash(origin string) mark { return mark(maphash.String(m.seed, origin)) &^ markBits }

func (m *marks) get(origin string) mark {
	if len(origin) >= len(m.lengths) || !m.lengths[len(origin)] {
		return 0
	}
	return *m.find(m.hash(origin)) & markBits
}

func (m *marks) add(origin string, bits mark) {
	if m.slots == nil {
		m.seed, m.slots = maphash.MakeSeed(), make([]mark, 64)
	}
	if old := m.slots; m.used >= len(old)/4*3 {
		m.slots = make([]mark, 2*len(old))
		for _, slot := range old {
			*m.find(slot &^ markBits) |= slot
		}
	}
	m.lengths = append(m.lengths, make([]bool, max(len(origin)+1-len(m.lengths), 0))...)
	m.lengths[len(origin)] = true
	hash := m.hash(origin)
	slot := m.find(hash)
	if *slot == 0 {
		m.used++
	}
	*slot |= hash | bits
}
