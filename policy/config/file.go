package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// role is whose word a source is, from weakest to strongest.
type role uint8

const (
	builtIn role = iota
	userFile
	projectFile
	namedFile
	flags
)

// file is one source of settings.
type file struct {
	name string
	role role
	// up leads from the workspace to a project file's directory, as in "../../".
	up string
	// raw is what trust is recorded for.
	raw       []byte
	untrusted bool

	entries  []entry
	profiles []profile
	routes   []route
	count    int
	// slips are the keys that loaded as the names of credentials or routes.
	slips []string
}

// entry is one value of a key, or one item of its list.
type entry struct {
	key   *key
	value any
	from  *file
	line  int
}

func (e entry) place() place {
	if e.from.role == flags {
		return place{name: "--" + strings.ReplaceAll(e.key.name, "_", "-")}
	}
	return e.from.on(e.line)
}

func (f *file) on(line int) place {
	if f.role == builtIn {
		line = 0
	}
	return place{f.name, line}
}

func (f *file) at(n *node) place { return f.on(n.line) }

type profile struct {
	name, extends string
	at            place
	entries       []entry
}

type route struct {
	kind string
	at   place
	// Route has no profile if the kind is refused.
	Route
}

func (f *file) parse() error {
	text, err := plainText(f.name, f.raw)
	if err != nil {
		return err
	}
	root, err := parseTOML(f.name, text)
	if err != nil {
		return err
	}
	if f.role == namedFile && isForgia(root) {
		return f.readForgia(root)
	}
	f.entries, err = f.section(root, "profiles", "router")
	return cmp.Or(err, f.each(root.byName["profiles"], f.readProfile), f.each(root.byName["router"], f.readRoute))
}

// each visits the keys of a table, which may be missing.
func (f *file) each(table *node, visit func(*node) error) error {
	if table == nil {
		return nil
	}
	if table.kind != unstable.Table {
		return f.badValue(table, "a table")
	}
	for _, n := range table.children {
		if err := visit(n); err != nil {
			return err
		}
	}
	return nil
}

// only refuses a key of the table that is none of names.
func (f *file) only(table *node, names ...string) error {
	return f.each(table, func(n *node) error {
		if slices.Contains(names, n.name) {
			return nil
		}
		return f.unknownKey(table, n, names)
	})
}

// section reads the top of a file or a profile. The caller reads the keys in also.
func (f *file) section(table *node, also ...string) (all []entry, _ error) {
	for i := range keys {
		also = append(also, keys[i].name)
	}
	if err := f.only(table, also...); err != nil {
		return nil, err
	}
	inProfile := table.line != 0
	for _, n := range table.children {
		k := keyNamed(n.name)
		switch {
		case k == nil:
			continue
		case k.name == "roots" && (f.role != userFile || inProfile):
			return nil, f.at(n).errorf("roots belongs at the top of your own config.toml: move it there")
		case k.name == "roots" && len(n.children) == 0:
			return nil, f.badValue(n, "a list of at least one folder")
		case k.name == "workspace" && inProfile:
			return nil, f.at(n).errorf("a profile cannot name the workspace: move it above the first table")
		case k.name == "profile" && inProfile:
			return nil, f.at(n).errorf("a profile cannot choose another: use extends")
		case k.name == "profile" && n.kind == unstable.Table:
			return nil, f.badValue(n, "a name in quotes, or [profiles.NAME] to define one")
		}
		entries, err := f.read(k, n)
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = entries
		} else {
			all = append(all, entries...)
		}
	}
	return all, misread(all)
}

func (f *file) read(k *key, n *node) ([]entry, error) {
	items := n.children
	switch {
	case k.syntax == asCredential && n.kind == unstable.Table:
	case k.syntax == asCredential, k.syntax == asService && n.kind != unstable.Array:
		return nil, f.badValue(n, expected[k.syntax])
	case !k.isList():
		items = []*node{n}
	case n.kind != unstable.Array:
		return nil, f.badValue(n, "a list in [ ], each item "+expected[k.syntax])
	}
	if f.count += len(items); f.count > maxEntries {
		return nil, tooMany(f.at(n))
	}
	entries := make([]entry, len(items))
	for i, item := range items {
		value, err := f.value(item, k.syntax)
		if err != nil {
			return nil, err
		}
		entries[i] = entry{k, value, f, item.line}
	}
	return entries, check(k, entries)
}

func (f *file) readProfile(n *node) (err error) {
	if builtInProfile(n.name) != "" {
		return f.at(n).errorf("profile %q is built in: choose another name, and set extends = %[1]q", n.name)
	}
	p, err := f.profile(n)
	f.profiles = append(f.profiles, p)
	return err
}

func (f *file) profile(n *node) (p profile, err error) {
	p = profile{name: n.name, at: f.at(n)}
	if p.entries, err = f.section(n, "extends"); err == nil && n.byName["extends"] != nil {
		p.at = f.at(n.byName["extends"])
		p.extends, err = member[string](f, n, "extends", asText)
	}
	return p, err
}

func (f *file) readRoute(n *node) (err error) {
	defer func() { err = f.slipped("router", n, err) }()
	r := route{kind: n.name, at: f.at(n), Approval: true}
	switch {
	case n.kind == unstable.Bool && n.text == "false":
	case n.kind != unstable.Table:
		return f.badValue(n, `{ profile = "NAME", approval = true }, or false to refuse the kind`)
	default:
		var err1, err2 error
		r.Profile, err1 = member[string](f, n, "profile", asText)
		if n.byName["approval"] != nil {
			r.Approval, err2 = member[bool](f, n, "approval", asSwitch)
		}
		err = cmp.Or(f.only(n, "profile", "approval"), err1, err2)
	}
	f.routes = append(f.routes, r)
	return err
}
