// Package environ decides which variables reach the helper and the command.
//
// Known names pass, and so do plain values under other names. What is held back
// is set to a placeholder, so that no program falls back to a default. Secrets
// are told by their name and their look: a word under an ordinary name passes.
//
// It has no compatibility promise.
package environ

import (
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// carriedPrefix takes a loader control past the helper's own loader.
const carriedPrefix = "SBX_CARRY_"

// filter returns what the command may see of env. The variables that also chooses pass whole.
func filter(p policy.Policy, env hostenv.Env, also func(name string) bool) hostenv.Env {
	j := newJudge(p, env)
	passed := make(hostenv.Env, 0, len(env))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		switch v := j.judge(name, value); {
		case v.Fate == Passed || also(name):
			passed = append(passed, entry)
		case v.Fate != Unset:
			passed = append(passed, name+"="+v.Value)
		}
	}
	return passed
}

// ForHelper returns the part of env that the helper needs, with the values that
// the policy sets. For a policy that does not confine, that is all of it.
func ForHelper(p policy.Policy, env hostenv.Env) hostenv.Env {
	all := env.With(p.Env...)
	if !p.Confines() {
		return all
	}
	usesProxy := p.UsesProxy()
	passed := filter(p, all, func(name string) bool {
		movesSecret := slices.ContainsFunc(hostenv.SecretLocations, func(moved hostenv.Location) bool { return moved.Variable == name })
		namesUpstream := usesProxy && slices.Contains(proxyNames, name)
		return movesSecret || p.Binds(name) || namesUpstream
	})
	for i, entry := range passed {
		if isLoaderControl(entry) {
			passed[i] = carriedPrefix + entry
		}
	}
	return passed.With("SBX_SANDBOX=" + string(p.Name()))
}

// ForCommand returns the command's environment, from the helper's.
func ForCommand(r *policy.Resolved, helperEnv hostenv.Env) hostenv.Env {
	p, all := r.Policy, slices.Clone(helperEnv)
	for i, entry := range all {
		if carried, ok := strings.CutPrefix(entry, carriedPrefix); ok && isLoaderControl(carried) {
			all[i] = carried
		}
	}
	env := filter(p, all, func(string) bool { return false })
	// A bound credential stays out, even if it is passed on purpose.
	env = slices.DeleteFunc(env, func(entry string) bool { return p.Binds(hostenv.Name(entry)) })
	var set []string
	if r.Temp != "" {
		set = append(set, "TMP="+r.Temp, "TEMP="+r.Temp, "TMPPREFIX="+r.Temp+"/zsh")
	}
	if p.Ask {
		set = append(set, "GIT_OPTIONAL_LOCKS=0") // or git status would raise a question
	}
	set = slices.DeleteFunc(set, func(entry string) bool { return p.Passes(hostenv.Name(entry)) })
	if r.Temp != "" {
		set = append(set, "TMPDIR="+r.Temp) // the one that came in is not writable, passed on purpose or not
	}
	return env.With(append(set, "SBX_SANDBOX="+string(p.Name()))...)
}
