package resolve

import (
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/pattern"
	"github.com/sbx/sbx/policy/realpath"
)

// addUserRules adds the paths and globs that the policy names.
func addUserRules(m *machine, d *draft) error {
	p := &d.Policy
	for _, list := range []struct {
		cause  policy.Cause
		effect policy.Effect
		texts  []string
	}{
		{policy.ByRead, policy.Readable, p.Read},
		{policy.ByWrite, policy.Writable, p.Write},
		{policy.ByDenyWrite, policy.Protected, p.DenyWrite},
		{policy.ByMask, policy.Hidden, p.Mask},
		{policy.ByDenyRead, policy.Hidden, p.DenyRead},
	} {
		first := len(d.Rules)
		for _, text := range list.texts {
			given, isException := text, false
			if list.effect.Denies() {
				given, isException = strings.CutPrefix(text, "!")
			}
			at, glob, err := m.locate(given)
			if err != nil {
				return err
			}
			rule := policy.Rule{
				Effect: list.effect, Source: policy.FromUser, Path: at.Path, Glob: glob, Why: list.cause.With(text),
				Absent: at.Absent(), File: at.Err == nil && !at.IsDir(),
			}
			if err := m.checkMeant(rule, given); err != nil {
				return err
			}
			switch {
			case isException:
				addException(d.Rules[first:], policy.Rule{Path: at.Path, Glob: glob})
			case list.effect.Denies():
				addDeny(m, d, rule, given, at)
			case list.effect == policy.Writable && policy.IsKernelPath(at.Path):
				return policy.Invalid("%q belongs to the kernel and is never writable: drop it, or use --policy full-access", text)
			default:
				if list.effect == policy.Writable {
					rule.Existing = m.existingDirAbove(at.Path)
				}
				d.noteGrant(text, at)
				d.add(rule)
			}
		}
	}
	return nil
}

// checkMeant refuses a rule that is surely a slip: a deny that cannot match, or a
// grant of everything, such as "$UNSET/" gives.
func (m *machine) checkMeant(rule policy.Rule, given string) error {
	if rule.Effect.Denies() && (rule.Absent || rule.Glob != "") {
		if cause := pattern.PathMistake(given); cause != "" && !m.Follow(m.absolute(given)).Exists() {
			return policy.Invalid("deny rule %.80q: %s", given, cause)
		}
	}
	// A home stays read-only in a temp directory that is granted.
	if rule.Effect != policy.Writable || m.Follow(rule.Path).IsSticky() {
		return nil
	}
	for _, dir := range append([]string{""}, m.homes...) {
		if (dir == "" || m.isPrivate(dir)) && rule.Covers(dir+"/sbx-any-name") {
			return policy.Invalid("%q is or holds the home folder, too much to make writable: name a folder in it, or use --policy full-access", given)
		}
	}
	return nil
}

func addException(earlier []policy.Rule, exception policy.Rule) {
	for i := range earlier {
		if earlier[i].Glob != "" {
			earlier[i].Except = append(earlier[i].Except, exception)
		}
	}
}

// addDeny adds a rule in each reading that its pattern has, and keeps the symlinks on its way in place.
func addDeny(m *machine, d *draft, rule policy.Rule, given string, at realpath.Result) {
	if spelled := pattern.SpellClasses(rule.Glob); spelled != "" {
		twin := rule
		twin.Glob = spelled
		d.add(twin)
	}
	if rule.Glob != "" && !strings.ContainsAny(given, "*?") {
		// app/[id] may be meant as written, and not be there yet.
		literal := m.Follow(m.absolute(given))
		d.add(policy.Rule{Effect: rule.Effect, Source: policy.FromUser, Path: literal.Path, Why: rule.Why, Absent: true})
	}
	for _, link := range at.Links {
		if d.inWritable(link) || policy.Within(link, d.Workspace) {
			d.add(policy.Rule{Effect: policy.Protected, Source: policy.FromUser, Path: link, Why: rule.Why})
		}
	}
	d.add(rule)
}

func addSockets(m *machine, d *draft) error {
	for _, text := range d.Policy.AllowSockets {
		if !strings.HasPrefix(text, "@") {
			at := m.Follow(m.absolute(text))
			if at.Absent() && (strings.ContainsAny(text, "*?") || m.badTilde(text)) {
				return policy.Invalid("cannot expand the socket %q: give its full path, or its folder's", text)
			}
			d.noteGrant(text, at)
			text = at.Path
		}
		d.Sockets = append(d.Sockets, text)
	}
	return nil
}
