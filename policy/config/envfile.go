package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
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
		if name = environ(host).expandHome(name); !filepath.IsAbs(name) {
			name = workspace + "/" + name
		}
		variables, protect, err := readEnvFile(name, workspace)
		if err != nil {
			return p, nil, err
		}
		if protect != "" {
			p.Settings = append(slices.Clip(p.Settings), protect)
		}
		for _, v := range variables {
			asked := slices.ContainsFunc(p.Env, func(entry string) bool { return strings.EqualFold(entry, v.name) })
			if asked || !v.secret && !steers(v.name, host) {
				passed = append(passed, v.name+"="+v.value)
			} else {
				withheld = append(withheld, v.name)
			}
		}
	}
	// The last value counts, and --env is the stronger word.
	p.Env = append(passed, p.Env...)
	return p, withheld, nil
}

func readEnvFile(name, workspace string) (variables []variable, protect string, err error) {
	if leadsOut(name, workspace) {
		target, _ := filepath.EvalSymlinks(name) // it is only for the message
		return nil, "", place{name: name}.errorf("a symlink, which a sandboxed command could have made, leads out of the workspace: if you trust it, name %q itself", target)
	}
	raw, protect, err := readNamed(name)
	if err != nil {
		return nil, "", err
	}
	text, err := plainText(name, raw)
	if err != nil {
		return nil, "", err
	}
	variables, err = parseEnv(name, string(text))
	return variables, protect, err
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

func looksSecret(name, value string) bool {
	return policy.IsCredentialName(name) || len(policy.Policy{}.Secrets([]string{name + "=" + value})) > 0
}

// steers reports whether the variable could move what the sandbox grants, hides
// or connects to. An env file is often the project's, and so anyone's.
func steers(name string, host environ) bool {
	upper := strings.ToUpper(name)
	if slices.Contains([]string{"HOME", "PATH", "TMPDIR", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}, upper) ||
		strings.HasPrefix(upper, "XDG_") || strings.HasPrefix(upper, "SBX_") || strings.HasPrefix(upper, "GIT_CONFIG") {
		return true
	}
	// A path such as $KUBECONFIG is hidden only while the variable points at it.
	value := host.get(name)
	return filepath.IsAbs(value) && slices.Contains(policy.Policy{}.HelperEnv([]string{name + "=" + value}), name+"="+value)
}
