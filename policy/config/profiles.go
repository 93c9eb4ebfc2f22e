package config

import (
	"embed"
	"slices"
	"strings"
)

//go:embed profiles/*.toml
var builtInProfiles embed.FS

// builtInProfile returns a profile's TOML, or "" if sbx has none of that name.
func builtInProfile(name string) string {
	text, _ := builtInProfiles.ReadFile("profiles/" + name + ".toml")
	return string(text)
}

// narrowProfile is the built-in profile that only takes access away.
const narrowProfile = "hardened"

// spellOutNarrowProfile puts that profile's entries in the place of the key that
// chooses it, so that they apply without trust. If the choice is not the file's to
// make, the key just goes.
func (f *file) spellOutNarrowProfile(mayChoose bool) error {
	i := slices.IndexFunc(f.entries, func(e entry) bool { return e.key.name == "profile" && e.value == narrowProfile })
	if i < 0 {
		return nil
	}
	choice := f.entries[i]
	if f.entries = slices.Delete(f.entries, i, i+1); !mayChoose {
		return nil
	}
	found, err := definitions(nil, narrowProfile, choice.place())
	if err != nil {
		return err
	}
	for _, e := range found[0].entries {
		f.entries = append(f.entries, entry{e.key, e.value, f, choice.line})
	}
	return nil
}

// maxExtends bounds a chain of profiles.
const maxExtends = 16

// profileLayers returns a profile's layers, those that it extends first. A
// name that several files define has a layer for each.
func profileLayers(files []*file, name string, asked place) (layers [][]entry, _ error) {
	for chain := []string{name}; name != ""; chain = append(chain, name) {
		found, err := definitions(files, name, asked)
		if err != nil {
			return nil, err
		}
		name = ""
		for _, p := range slices.Backward(found) {
			layers = append(layers, p.entries)
			if p.extends == "" || p.extends == name {
				continue
			}
			if name != "" {
				return nil, asked.errorf("profile %q extends %q at %s: keep one extends", p.name, p.extends, p.at)
			}
			name, asked = p.extends, p.at
		}
		if slices.Contains(chain, name) || name != "" && len(chain) == maxExtends {
			return nil, asked.errorf("profiles extend in a circle, or over %d deep (%s > %s): drop an extends", maxExtends, strings.Join(chain, " > "), name)
		}
	}
	slices.Reverse(layers)
	return layers, nil
}

func definitions(files []*file, name string, asked place) (found []profile, _ error) {
	if text := builtInProfile(name); text != "" {
		f := &file{name: "built-in profile " + name, role: builtIn}
		root, err := parseTOML(f.name, []byte(text))
		if err != nil {
			return nil, err
		}
		p, err := f.profile(root)
		return []profile{p}, err
	}
	var names []string
	var untrusted *file
	for _, f := range files {
		for _, p := range f.profiles {
			switch {
			case p.name != name:
				names = append(names, p.name)
			case f.untrusted:
				untrusted = f
			default:
				found = append(found, p)
			}
		}
	}
	switch {
	case found != nil:
		return found, nil
	case untrusted != nil:
		return nil, asked.errorf("profile %.40q is in %s, which is not trusted: %s", name, untrusted.name, untrusted.trustHint())
	}
	own, _ := builtInProfiles.ReadDir("profiles") // it is embedded
	for _, f := range own {
		names = append(names, strings.TrimSuffix(f.Name(), ".toml"))
	}
	return nil, asked.errorf("unknown profile %.40q: the nearest is %q", name, nearest(name, names))
}

// router returns the default routes, changed by the files that are trusted.
func router(files []*file) (map[string]Route, error) {
	routes := map[string]Route{
		"main":  {Profile: "privileged"},
		"group": {Profile: "standard", Approval: true},
		"topic": {Profile: "standard", Approval: true},
	}
	for _, f := range files {
		for _, r := range f.routes {
			switch {
			case r.Profile == "":
				// A refusal narrows, so it needs no trust.
				delete(routes, r.kind)
			case !f.untrusted:
				if _, err := definitions(files, r.Profile, r.at); err != nil {
					return nil, err
				}
				routes[r.kind] = r.Route
			}
		}
	}
	return routes, nil
}
