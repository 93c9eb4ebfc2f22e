package seatbelt

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/sbx/sbx/policy"
)

const (
	devices = "/dev"
	// dataVolume shows the directories in firmlinks a second time, and not by symlink.
	dataVolume = "/System/Volumes/Data"
)

var (
	// inPrivate are symlinks into /private.
	inPrivate = []string{"/etc", "/tmp", "/var"}
	firmlinks = []string{"/Applications", "/Library", "/Users", "/Volumes", "/opt", "/private", "/usr"}
)

// kernelPath returns p as Seatbelt sees it. A policy that was resolved on a Mac
// has followed these links already.
func kernelPath(p string) string {
	if slices.ContainsFunc(inPrivate, func(dir string) bool { return policy.Within(p, dir) }) {
		return "/private" + p
	}
	return p
}

// rule is a policy.Rule in Seatbelt's terms.
type rule struct {
	effect policy.Effect
	source policy.Source
	path   string
	// key is the same for all spellings of path.
	key string
	// text and glob are the zero value for a rule on a plain path.
	text   string
	glob   glob
	except ruleList
}

// ruleList is in rising rank.
type ruleList []rule

func keyOf(p string) string { return policy.Fold(norm.NFC.String(policy.Fold(p))) }

func plainRule(effect policy.Effect, p string) rule {
	return rule{effect: effect, path: p, key: keyOf(p)}
}

func translate(rules []policy.Rule) (ruleList, error) {
	list, dataKey := make(ruleList, len(rules)), strings.ToLower(dataVolume)
	for i, in := range rules {
		if in.Source == policy.FromDevices && policy.Within(in.Path, devices) {
			return nil, invalid("it was resolved for Linux: resolve it for darwin")
		}
		out := plainRule(in.Effect, kernelPath(in.Path))
		out.source, out.text = in.Source, in.Glob
		// Such a rule would never match, and its rank would be wrong if it did.
		if rest, ok := strings.CutPrefix(out.key, dataKey); ok &&
			slices.ContainsFunc(firmlinks, func(dir string) bool { return policy.Within(rest, keyOf(dir)) }) {
			return nil, invalid("Seatbelt knows %q by another name: leave out %s", in.Path, dataVolume)
		}
		var err error
		if in.Glob != "" {
			if out.glob, err = compileGlob(out.path, in.Glob, in.Effect.Denies()); err != nil {
				return nil, invalid("glob %q cannot be put to Seatbelt: %v", in.Glob, err)
			}
		}
		if out.except, err = translate(in.Except); err != nil {
			return nil, err
		}
		list[i] = out
	}
	return list, nil
}

func (r *rule) isGlob() bool { return r.glob.pattern != "" }

// meets reports whether some path could be covered by both rules.
func (r *rule) meets(other *rule) bool {
	return policy.Within(r.key, other.key) || policy.Within(other.key, r.key)
}

// passesBy reports a glob that cannot match where a rule further down applies. Leaving
// such rules out of its exceptions keeps the agents' profiles within Seatbelt's bounds.
func (r *rule) passesBy(other *rule) bool {
	rest, beneath := strings.CutPrefix(other.key, r.key+"/")
	// With these, a name can match in one spelling and not in another.
	isSimple := r.isGlob() && !strings.ContainsAny(r.text, `/[?\`)
	first, _, _ := strings.Cut(rest, "/")
	return beneath && isSimple && !doublestar.MatchUnvalidated(keyOf(r.text), first)
}

func (l ruleList) where(keep func(*rule) bool) ruleList {
	var kept ruleList
	for i := range l {
		if keep(&l[i]) {
			kept = append(kept, l[i])
		}
	}
	return kept
}

func (l ruleList) any(is func(*rule) bool) bool {
	for i := range l {
		if is(&l[i]) {
			return true
		}
	}
	return false
}

func hides(r *rule) bool    { return r.effect == policy.Hidden }
func denies(r *rule) bool   { return r.effect.Denies() }
func writable(r *rule) bool { return r.effect == policy.Writable }

// limitsWrites reports a rule that takes some writing from the grants below it.
func limitsWrites(r *rule) bool {
	return denies(r) || r.source == policy.FromGit || r.source == policy.FromDevices
}

// userHides reports whether a user's rule could hide preferences. They lie in
// too many places to tell which does.
func (l ruleList) userHides() bool {
	return l.any(func(r *rule) bool { return hides(r) && r.source == policy.FromUser })
}
