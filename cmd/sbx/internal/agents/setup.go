package agents

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/autorun"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/shelltext"
)

// Instructions are what a user needs to put sbx in front of an agent.
type Instructions struct {
	// Note says where the links are, and what to do with the rest.
	Note string
	// Settings go into the agent's JSON settings. If they are nil, Command starts the agent.
	Settings map[string]any
	Command  string
}

// Setup makes the stand-in links in dir, or in sbx's state directory if dir is "".
// It leaves the agent's own files alone.
func Setup(agent, dir string, pin Pin) (Instructions, error) {
	r := autorun.RecipeFor(agent)
	if r == nil {
		return Instructions{}, fmt.Errorf("no recipe for %.40q: name %s", agent, oneOf(Names()))
	}
	if r.Link != "" {
		pin.Workspace = cmp.Or(pin.Workspace, ".") // a shell has no other way to know it
	}
	self, selfErr := os.Executable()
	flags, pinErr := pin.resolve()
	if err := cmp.Or(selfErr, pinErr); err != nil {
		return Instructions{}, err
	}
	dir, err := makeLinks(self, dir)
	if err != nil {
		return Instructions{}, err
	}
	result := Instructions{Note: "the links are in " + dir + "; " + r.Where}
	switch {
	case r.Link == "":
		result.Settings = hookSettings(agent, r, slices.Concat([]string{self, "hook", agent}, flags))
	case agent == "claude":
		result.Settings = object{"env": variables(agent, r, dir, pin)}
	default:
		result.Command = commandWith(variables(agent, r, dir, pin), agent)
	}
	return result, nil
}

// makeLinks returns the links' directory: by default one that no sandboxed command can change.
func makeLinks(self, dir string) (_ string, err error) {
	if dir = cmp.Or(dir, hostenv.Env(os.Environ()).Own(hostenv.State, "bin")); dir == "" {
		return "", errors.New("the links have no place: set HOME, or name a folder with --dir")
	}
	if dir, err = realpath.Absolute(dir); err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	for _, name := range []string{"sbx-sh", "sbx-bash", "sbx-zsh", PrefixName} {
		if err == nil {
			err = replaceLink(self, filepath.Join(dir, name))
		}
	}
	if err != nil {
		return "", fmt.Errorf("make the links: %w: name another folder with --dir", err)
	}
	return dir, nil
}

// replaceLink never leaves the name missing, on which an agent might fall back
// to a real shell. It replaces nothing but a link.
func replaceLink(target, name string) error {
	if _, err := os.Readlink(name); err != nil {
		return os.Symlink(target, name)
	}
	temp := fmt.Sprintf("%s.%d", name, os.Getpid())
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	return os.Rename(temp, name)
}

// hookSettings has the agent run words before each call of a tool that runs commands.
func hookSettings(agent string, r *autorun.Recipe, words []string) object {
	var tools []string
	for _, tool := range r.Hook.Tools {
		tools = append(tools, "^"+tool.Name+"$")
	}
	// A binary that has been moved must block the call too.
	command := fmt.Sprintf("%s || exit %d", shelltext.Join(words), ExitBlock)
	entry := object{"matcher": strings.Join(tools, "|"), "hooks": []object{{"type": "command", "command": command}}}
	if agent == "crush" {
		entry = object{"matcher": entry["matcher"], "command": command}
	}
	settings := object{"hooks": object{r.Hook.Event: []object{entry}}}
	if ignore := r.IgnoreEnvFile; ignore != nil {
		settings[ignore.Section] = object{ignore.Key: true}
	}
	return settings
}

// variables point the agent at its link in dir, and the link at the policy.
func variables(agent string, r *autorun.Recipe, dir string, pin Pin) map[string]string {
	env := map[string]string{r.Variable: filepath.Join(dir, r.Link), "SBX_WORKSPACE": pin.Workspace}
	if pin.Profile != "" {
		env["SBX_PROFILE"] = pin.Profile
	}
	if r.LoadsEnvFile {
		env[agentVariable] = agent
	}
	return env
}

// commandWith returns shell text that runs program with these variables.
func commandWith(env map[string]string, program string) string {
	words := []string{"env"}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		words = append(words, name+"="+env[name])
	}
	return shelltext.Join(append(words, program))
}
