package environ

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// Fate is what becomes of a variable.
type Fate uint8

const (
	// Passed reaches the command as it is.
	Passed Fate = iota
	// Replaced has a placeholder for its value, or for a part of it.
	Replaced
	// Unset does not reach the command.
	Unset
)

// Verdict is what a policy says about one variable.
type Verdict struct {
	Fate Fate
	// Value is what the command gets.
	Value string
	Why   policy.Reason
}

// Judge decides on a variable of env, as a run does. One that is not set is judged by its name.
func Judge(p policy.Policy, env hostenv.Env, name string) Verdict {
	env = env.With(p.Env...)
	value, set := env.Lookup(name)
	if !set {
		value = "word"
	}
	switch {
	case !p.Confines():
		return Verdict{Passed, value, policy.ByUnconfinedMode.With(string(p.Name()))}
	case p.Binds(name):
		return Verdict{Fate: Replaced, Why: policy.BoundCredential.Reason()}
	}
	v := newJudge(p, env).judge(name, value)
	if v.Why.Cause == policy.PlainValue && IsKnown(name) {
		v.Why = policy.KnownVariable.Reason()
	}
	return v
}

type judge struct {
	policy policy.Policy
	env    hostenv.Env
	named  map[string]bool // an env file can name thousands
	globs  []string
}

func newJudge(p policy.Policy, env hostenv.Env) *judge {
	j := &judge{policy: p, env: env, named: make(map[string]bool, len(p.Env))}
	for _, entry := range p.Env {
		if name := hostenv.Name(entry); policy.IsEnvGlob(name) {
			j.globs = append(j.globs, name)
		} else {
			j.named[name] = true
		}
	}
	return j
}

// Matches reports whether an entry of Policy.Env is a glob that covers the name.
func Matches(entry, name string) bool {
	matched, _ := path.Match(entry, name) // Validate has seen it
	return matched && policy.IsEnvGlob(entry)
}

func (j *judge) judge(name, value string) Verdict {
	if j.named[name] {
		return Verdict{Passed, value, policy.ByEnv.With(name)}
	}
	if strings.HasPrefix(name, "SBX_") && !IsKnown(name) {
		return Verdict{Fate: Unset, Why: policy.OwnVariable.Reason()}
	}
	if i := slices.IndexFunc(j.globs, func(glob string) bool { return Matches(glob, name) }); i >= 0 {
		return Verdict{Passed, value, policy.ByEnv.With(j.globs[i])}
	}
	isProxy := slices.Contains(proxyNames, name)
	switch {
	case isLoaderControl(name):
		return Verdict{Fate: Unset, Why: policy.LoaderControl.Reason()}
	case serviceNames.has(name), isProxy && !j.policy.OpenNetwork():
		return Verdict{Fate: Unset, Why: policy.ServiceAddress.Reason()}
	case isCredential(name, value) && !among(neverSecret, name):
		return Verdict{Fate: Unset, Why: policy.CredentialName.Reason()}
	case j.isGitSecret(name, value):
		return Verdict{Replaced, Placeholder(name), policy.SecretValue.Reason()}
	case j.policy.StrictEnv && !IsKnown(name) && !isProxy && value != "":
		return Verdict{Replaced, Placeholder(name), policy.ByStrictEnv.Reason()}
	}
	// Most values are plain, and then the name need not be looked up.
	if redactByLook(name, value, false) == value {
		return Verdict{Passed, value, policy.PlainValue.Reason()}
	}
	switch shown := redactByLook(name, value, IsKnown(name)); shown {
	case value:
		return Verdict{Passed, value, policy.KnownVariable.Reason()}
	case Placeholder(name):
		return Verdict{Replaced, shown, policy.SecretValue.Reason()}
	default:
		return Verdict{Replaced, shown, policy.SecretPart.Reason()}
	}
}

// isGitSecret judges GIT_CONFIG_VALUE_n by the name in GIT_CONFIG_KEY_n: see git-config(1).
// It is never unset, since git does not start with a part of these.
func (j *judge) isGitSecret(name, value string) bool {
	n, isValue := strings.CutPrefix(name, "GIT_CONFIG_VALUE_")
	if !isValue {
		return false
	}
	key := j.env.Get("GIT_CONFIG_KEY_" + n)
	key = key[strings.LastIndexByte(key, '.')+1:]
	return strings.EqualFold(key, "extraHeader") && value != "" || isCredential(key, value)
}
