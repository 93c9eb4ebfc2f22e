package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/sbx/sbx/policy"
)

// variable is one assignment of an env file.
type variable struct {
	name, value string
	// secret is set on what looks like a credential, or was made from one.
	secret bool
}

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
		if rest, ok := strings.CutPrefix(name, "~/"); ok {
			name = environ(host).get("HOME") + "/" + rest
		} else if !filepath.IsAbs(name) {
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

// maxEnvBytes bounds a file's values after expansion. Linux takes no longer variable.
const maxEnvBytes = 128 << 10

// parseEnv hands godotenv one assignment at a time, since its errors have no
// line and quote the values, and its expansion has no bound.
func parseEnv(name, text string) (variables []variable, _ error) {
	known := map[string]variable{}
	at, size := place{name, 1}, 0
	for text != "" {
		statement := nextStatement(text)
		v, ok := parseStatement(statement, known)
		if !ok {
			return nil, at.errorf("this is no assignment: write NAME=VALUE, and close its quotes")
		}
		if size += len(v.value); size > maxEnvBytes {
			return nil, at.errorf("the values come to over 128 KB: pass large data in a file")
		}
		if v.name != "" {
			known[v.name] = v
			if variables = append(variables, v); len(variables) > maxEntries {
				return nil, at.errorf("the file has over %d variables: shorten it", maxEntries)
			}
		}
		at.line += strings.Count(statement, "\n")
		text = text[len(statement):]
	}
	return variables, nil
}

// nextStatement returns the first line, or the lines that a quoted value spans.
func nextStatement(text string) string {
	end := strings.IndexAny(text, "=:#\n")
	if end < 0 {
		return text
	}
	if value := strings.TrimLeft(text[end+1:], " \t"); strings.IndexByte("=:", text[end]) >= 0 && value != "" && (value[0] == '"' || value[0] == '\'') {
		end = len(text) - len(value) + 1
		for end < len(text) && (text[end] != value[0] || text[end-1] == '\\') {
			end++
		}
	}
	if n := strings.IndexByte(text[end:], '\n'); n >= 0 {
		return text[:end+n+1]
	}
	return text
}

// parseStatement returns no name for a blank line or a comment.
func parseStatement(statement string, known map[string]variable) (v variable, ok bool) {
	if trimmed := strings.TrimSpace(statement); trimmed == "" || trimmed[0] == '#' {
		return v, true
	}
	head, value, _ := strings.Cut(statement, "=")
	if trimmed := strings.TrimLeft(value, " \t"); trimmed != value && strings.HasPrefix(trimmed, "#") && !strings.Contains(head, ":") {
		// godotenv would take the comment for the value.
		statement = head + "=\n"
	}
	parsed, err := godotenv.Unmarshal(statement)
	if err != nil || len(parsed) != 1 {
		return v, false
	}
	for name := range parsed {
		v.name = name
	}
	// Each variable that it may refer to is set to its own name between NULs,
	// so that godotenv marks where it expands. The host's are never asked.
	var marks strings.Builder
	for _, after := range strings.Split(statement, "$")[1:] {
		after = strings.TrimLeft(after, "({")
		if name := after[:len(after)-len(strings.TrimLeft(after, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"))]; known[name].name != "" {
			marks.WriteString(name + "='\x00" + name + "\x00'\n")
		}
	}
	// An empty mark keeps godotenv from trimming an escaped quote at the end.
	parsed, err = godotenv.Unmarshal(marks.String() + strings.ReplaceAll(statement, `\"`, "\\\"\x00\x00"))
	var expanded strings.Builder
	for i, part := range strings.Split(parsed[v.name], "\x00") {
		if i%2 == 1 {
			part, v.secret = known[part].value, v.secret || known[part].secret
		}
		if expanded.Len() <= maxEnvBytes {
			expanded.WriteString(part)
		}
	}
	v.value = expanded.String()
	v.secret = v.secret || looksSecret(v.name, v.value)
	return v, err == nil && v.name != "" && !strings.ContainsAny(v.name, " \t")
}
