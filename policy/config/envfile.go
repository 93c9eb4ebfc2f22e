package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
)

// EnvFiles returns p with the variables of env files added, and the files
// protected. Relative names are taken from the workspace. Variables that look
// like credentials, and those by which the sandbox is laid out, are withheld
// unless p.Env names them; host is the environment that the command would get.
func EnvFiles(p policy.Policy, workspace string, host []string, names ...string) (_ policy.Policy, withheld []string, err error) {
	if workspace, err = realWorkspace(workspace); err != nil {
		return p, nil, err
	}
	var passed []string
	for _, name := range names {
		name = hostenv.Absolute(name, workspace, hostenv.Env(host).Home())
		raw, protect, err := readEnvFile(name, workspace)
		if err != nil {
			return p, nil, err
		}
		if protect != "" {
			p.Settings = append(slices.Clip(p.Settings), protect)
		}
		more, held, err := EnvFileText(p, host, name, raw)
		if err != nil {
			return p, nil, err
		}
		passed, withheld = append(passed, more...), append(withheld, held...)
	}
	// The last value counts, and --env is the stronger word.
	p.Env = append(passed, p.Env...)
	return p, withheld, nil
}

// EnvFileText is EnvFiles for a file that has been read. It returns the
// NAME=VALUE entries that pass, and uses name in its errors.
func EnvFileText(p policy.Policy, host []string, name string, raw []byte) (passed, withheld []string, _ error) {
	if len(raw) > maxFileBytes {
		return nil, nil, tooLarge(name)
	}
	text, err := plainText(name, raw)
	if err != nil {
		return nil, nil, err
	}
	variables, err := parseEnv(name, string(text))
	for _, v := range variables {
		value, set := v.shown(p, host)
		if !set || value != v.value {
			withheld = append(withheld, v.name)
		}
		if set && v.missing != nil && value != environ.Placeholder(v.name) {
			return nil, nil, v.missing
		} else if set {
			passed = append(passed, v.name+"="+value)
		}
	}
	return passed, withheld, err
}

func readEnvFile(name, workspace string) (raw []byte, protect string, err error) {
	if leadsOut(name, workspace) {
		target, _ := filepath.EvalSymlinks(name) // it is only for the message
		return nil, "", place{name: name}.errorf("a symlink, which a sandboxed command could have made, leads out of the workspace: if you trust it, name %q itself", target)
	}
	return readNamed(name)
}

// leadsOut reports whether the way to name has a symlink that lies in the workspace and leaves it.
func leadsOut(name, workspace string) bool {
	for i := range len(name) {
		if name[i] != '/' || strings.HasPrefix(name[i:], "/../") {
			continue
		}
		next, _, _ := strings.Cut(name[i+1:], "/")
		dir, err1 := filepath.EvalSymlinks(name[:i+1])
		target, err2 := filepath.EvalSymlinks(name[:i+1] + next)
		if err1 == nil && err2 == nil && policy.Within(dir, workspace) && !policy.Within(target, workspace) {
			return true
		}
	}
	return false
}

// shown returns what the command gets of the variable.
func (v variable) shown(p policy.Policy, host hostenv.Env) (value string, set bool) {
	named := slices.ContainsFunc(p.Env, func(entry string) bool { return strings.EqualFold(entry, v.name) })
	switch {
	case named:
		return v.value, true
	case steers(v.name, host):
		return "", false
	case slices.ContainsFunc(p.Env, func(entry string) bool { return environ.Matches(entry, v.name) }):
		return v.value, true
	case v.secret && environ.IsCredentialName(v.name):
		return "", false
	case v.derived:
		return environ.Placeholder(v.name), true
	}
	return environ.Redact(v.name, v.value), true
}

// steers reports whether the variable could move what the sandbox grants, hides
// or connects to. An env file is often the project's, and so anyone's.
func steers(name string, host hostenv.Env) bool {
	upper := strings.ToUpper(name)
	if slices.Contains([]string{"HOME", "PATH", "TMPDIR", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}, upper) ||
		strings.HasPrefix(upper, "XDG_") || strings.HasPrefix(upper, "SBX_") || strings.HasPrefix(upper, "GIT_CONFIG") {
		return true
	}
	// A path such as $KUBECONFIG is hidden only while the variable points at it.
	value := host.Get(name)
	return filepath.IsAbs(value) && slices.Contains(environ.ForHelper(policy.Policy{StrictEnv: true}, []string{name + "=" + value}), name+"="+value)
}
