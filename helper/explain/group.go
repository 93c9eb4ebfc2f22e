package explain

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
)

// crowd is how many separate paths in a directory are taken to mean the directory.
const crowd = 5

// group is the denials that one line stands for.
type group struct {
	// first is the earliest of them.
	first event
	// base is the change of policy that hint builds on.
	base, hint hint
	guard      string
	// systemDenies is set if the act would fail with no sandbox too.
	systemDenies bool
	// at is the path that the group lies in, if directories can gather it.
	at                  string
	latest, count, rank int
}

func (g *group) absorb(other *group) {
	if other.first.order < g.first.order {
		g.first = other.first
	}
	g.latest, g.count, g.rank = max(g.latest, other.latest), g.count+other.count, max(g.rank, other.rank)
}

// kind is the same for groups that can share a line.
type kind struct {
	base, verb, guard string
	why               policy.Reason
	systemDenies      bool
	// removes keeps the hint for a change from a removal of what is guarded.
	removes bool
	flag    policy.Flag
}

func (g *group) kind() kind {
	k := kind{base: strings.Join(g.base.words(), "\x00"), verb: g.first.Verb(), guard: g.guard, why: g.first.Why, systemDenies: g.systemDenies}
	k.removes = g.first.Op == policy.Remove && g.guard != ""
	if len(g.hint) > 0 {
		k.flag = g.hint[0].flag
	}
	return k
}

// merge joins the groups that have the same hint, and those that crowd a directory.
func (a *Advisor) merge(groups []*group) (merged []*group) {
	type identity struct {
		kind
		hint string
	}
	same, byKind := map[identity]*group{}, map[kind][]*group{}
	var kinds []kind // in the order found
	for _, g := range groups {
		kind := g.kind()
		key := identity{kind, strings.Join(g.hint.words(), "\x00")}
		switch {
		case len(g.hint) == 1 && g.hint[0].takesGlob() && !g.hint[0].pattern:
			g.at = g.hint[0].value
		case len(g.hint) > 0 && g.hint[0].takesGlob():
			g.at = g.first.Path
		case len(g.hint)+len(g.base) == 0:
			g.at, key.hint = g.first.Path, g.first.Target()
		}
		if old := same[key]; old != nil {
			old.absorb(g)
		} else if same[key] = g; path.IsAbs(g.at) {
			if byKind[kind] == nil {
				kinds = append(kinds, kind)
			}
			byKind[kind] = append(byKind[kind], g)
		} else {
			merged = append(merged, g)
		}
	}
	for _, kind := range kinds {
		merged = append(merged, a.gather("/", byKind[kind])...)
	}
	return merged
}

// gather merges groups of one kind that lie in dir, from the deepest directories up.
func (a *Advisor) gather(dir string, groups []*group) (left []*group) {
	if len(groups) == 1 {
		return groups
	}
	children, covered := map[string][]*group{}, false
	for _, g := range groups {
		if g.at == dir {
			left, covered = append(left, g), covered || len(g.hint) == 1 && !g.hint[0].pattern
			continue
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(g.at[len(dir):], "/"), "/")
		children[name] = append(children[name], g)
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		left = append(left, a.gather(path.Join(dir, name), children[name])...)
	}
	folder := event{Rule: &policy.Rule{Effect: policy.Protected, Path: left[0].guard}}
	if covered || len(left) >= crowd && a.mayWiden(folder, dir) {
		return []*group{join(left, dir, true)}
	}
	// The directory is too much to allow, so its own entries share a line and keep their flags.
	var own, deeper []*group
	for _, g := range left {
		if path.Dir(g.at) == dir {
			own = append(own, g)
		} else {
			deeper = append(deeper, g)
		}
	}
	if len(own) < crowd {
		return left
	}
	return append(deeper, join(own, dir, false))
}

// join makes one group in dir. With whole, a grant of dir replaces those in it.
func join(groups []*group, dir string, whole bool) *group {
	all := *groups[0]
	all.at, all.hint = dir, nil
	if whole && len(groups[0].hint) > 0 {
		all.hint = hint{{flag: groups[0].hint[0].flag, value: dir}}
	}
	for i, g := range groups {
		if i > 0 {
			all.absorb(g)
		}
		for _, one := range g.hint {
			if !whole || !policy.Within(one.value, dir) && !policy.Within(one.value, escape(dir)) {
				all.hint = append(all.hint, one)
			}
		}
	}
	slices.SortFunc(all.hint, func(x, y grant) int { return cmp.Compare(x.value, y.value) })
	all.hint = slices.Compact(all.hint)
	return &all
}
