package config

import (
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// stack holds the entries that are in force, by the name of their key.
type stack map[string][]entry

// ends names the keys whose entries from weaker layers e puts an end to.
func (e entry) ends() []string {
	switch {
	case e.value == policy.ReadOnly:
		return []string{"write", "allow_git"}
	case e.value == policy.FullAccess, e.value == policy.ExternalSandbox, e.key.name == "net" && e.value == true:
		// An allowlist would win over them.
		return []string{"allow_host"}
	case e.key.name == "net":
		return []string{"allow_host", "allow_port", "allow_localhost", "allow_socket", "credentials"}
	}
	return nil
}

// unbound is the stack's name for the credentials that were ended.
const unbound = ""

func (s stack) end(by entry, yields func(entry) bool) {
	for _, name := range by.ends() {
		if name == "credentials" {
			s[unbound] = append(s[unbound], s[name]...)
		}
		s[name] = slices.DeleteFunc(s[name], yields)
	}
}

// apply lays one layer over the others.
func (s stack) apply(layer []entry) {
	for _, e := range layer {
		s.end(e, func(entry) bool { return true })
	}
	for run := range runs(layer) {
		s.put(run)
	}
}

// runs yields the neighbouring entries that share a key.
func runs(entries []entry) iter.Seq[[]entry] {
	return func(yield func([]entry) bool) {
		for rest := entries; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].key == rest[0].key {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// put adds a key's entries to its list, or replaces its one value.
func (s stack) put(run []entry) {
	k := run[0].key
	if !k.isList() {
		delete(s, k.name)
	}
	if k.syntax == asService || k.syntax == asCredential {
		s[k.name] = slices.DeleteFunc(s[k.name], func(old entry) bool {
			return slices.ContainsFunc(run, func(e entry) bool { return e.text() == old.text() })
		})
	}
	s[k.name] = append(s[k.name], run...)
}

// text is what an entry of a list is known by.
func (e entry) text() string {
	switch v := e.value.(type) {
	case policy.Service:
		return v.Name
	case policy.Credential:
		return v.Env
	}
	text, _ := e.value.(string)
	return text
}

func (s stack) settings(base settings) settings {
	for i := range keys {
		keys[i].store(&base, s[keys[i].name])
	}
	for _, e := range s[unbound] {
		// Without its binding, a variable that is passed would show the real value.
		if !slices.ContainsFunc(base.Credentials, func(c policy.Credential) bool { return c.Env == e.text() }) {
			base.Env = append(base.Env, e.text()+"=")
		}
	}
	return base
}

// narrow applies what takes access away in a project's file, and returns the
// keys that it had to leave out. It runs after all layers, since only then is it
// known what narrows: a host is less than an open network, and more than none.
func (s stack) narrow(f *file, env hostenv.Env) (leftOut []string) {
	yields := func(e entry) bool { return e.from.role < projectFile || f.untrusted && e.from.role == projectFile }
	for run := range runs(f.entries) {
		e, k := run[0], run[0].key
		held := s[k.name]
		switch {
		case k.isList():
			// A trusted file's lists went in as a layer.
			if f.untrusted && !s.narrowList(run, yields, env) {
				leftOut = append(leftOut, k.name)
			}
		case len(held) > 0 && held[0] != e && !yields(held[0]):
		case e.narrows(held):
			s.end(e, yields)
			s.put(run)
		case len(held) > 0 && held[0].value == e.value, len(held) == 0 && e.value == false && k.name != "hide_home":
			// It asks for what is so anyway.
		case f.untrusted:
			leftOut = append(leftOut, k.name)
		}
	}
	return leftOut
}

// narrows reports whether a single value is no wider than the one in force.
func (e entry) narrows(held []entry) bool {
	switch e.key.narrows {
	case whenOn:
		return e.value == true
	case whenOff:
		return e.value == false
	case whenLower:
		now := uint64(math.MaxUint64)
		if len(held) > 0 {
			now = width(held[0].value)
		} else if e.key.syntax == asMode {
			now = width(policy.WorkspaceWrite)
		}
		return width(e.value) < math.MaxUint64 && width(e.value) <= now
	}
	return false
}

// width orders modes and limits. What sets no bound is widest.
func width(value any) uint64 {
	var n uint64
	switch v := value.(type) {
	case policy.Mode:
		if (policy.Policy{Mode: v}).Confines() {
			n = uint64(slices.Index(modes, v) + 1)
		}
	case time.Duration:
		n = uint64(v)
	case uint64:
		n = v
	}
	if n == 0 {
		return math.MaxUint64
	}
	return n
}

// narrowList adds an untrusted list if it can only take access away.
func (s stack) narrowList(run []entry, yields func(entry) bool, env hostenv.Env) bool {
	k := run[0].key
	switch k.narrows {
	case always:
		// An exception lifts the globs before it: a flag's may lift the file's, and the file's only its own.
		held := s[k.name]
		if len(held) == 0 {
			s[k.name] = slices.Clip(run)
			return true
		}
		at := len(held)
		if slices.ContainsFunc(run, entry.isException) {
			at = 0
		}
		for at > 0 && held[at-1].from.role > projectFile {
			at--
		}
		s[k.name] = slices.Insert(held, at, run...)
		return true
	case asAllowlist:
		// The proxy would lend these hosts a credential, or the login of the user's own proxy.
		lends := len(s["credentials"]) > 0 || hasProxyLogin(env)
		if net := s["net"]; len(net) > 0 && net[0].value == true && yields(net[0]) && len(s[k.name]) == 0 && !lends {
			s.put(run)
			return true
		}
	}
	return false
}

func (e entry) isException() bool { return strings.HasPrefix(e.text(), "!") }

// conflict explains a pair of entries that cannot both hold. The policy would
// refuse them too, but could not say where they were written.
func (s stack) conflict() error {
	if len(s["policy"]) == 0 {
		return nil
	}
	mode := s["policy"][0]
	var against []string
	switch mode.value {
	case policy.ReadOnly:
		against = []string{"write"}
	case policy.FullAccess, policy.ExternalSandbox:
		against = []string{"deny_read", "deny_write", "mask", "hide_home", "allow_host", "credentials"}
	}
	for _, name := range against {
		held := s[name]
		if len(held) == 0 || held[0].value == false {
			continue
		}
		if bothAreFlags := held[0].from.role == flags && mode.from.role == flags; !bothAreFlags {
			return held[0].place().errorf("%s cannot hold under %s (%s): use --policy workspace-write, or drop it", name, mode.value, mode.place())
		}
	}
	return nil
}
