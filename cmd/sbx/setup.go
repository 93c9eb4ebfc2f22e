package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/helper"
	"github.com/sbx/sbx/policy"
)

// recipes say how sbx gets in front of each agent: by a variable that names a
// link, or else by its hook.
var recipes = []struct{ agent, variable, link, where string }{
	{"claude", "CLAUDE_CODE_SHELL_PREFIX", prefixName, "merge this into .claude/settings.local.json in the project"},
	{"codex", "", "", "merge this into ~/.codex/hooks.json, trust it with /hooks (Codex skips it until then), and run codex -s danger-full-access"},
	{"gemini", "", "", "merge this into ~/.gemini/settings.json"},
	{"crush", "", "", "merge this into ~/.config/crush/crush.json"},
	{"opencode", "SHELL", "sbx-bash", "start opencode like this, with no shell in its own settings"},
	{"aider", "SHELL", "sbx-bash", "start aider like this, on a terminal"},
	{"goose", "GOOSE_SHELL", "sbx-bash", "start goose like this"},
}

type setupCommand struct {
	Agent string `arg:"" help:"claude, codex, gemini, crush, opencode, aider or goose."`
	Dir   string `placeholder:"DIR" help:"Where the links go, in place of sbx's state folder."`
	pinFlags
}

func (c *setupCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	for _, recipe := range recipes {
		if recipe.agent != c.Agent {
			continue
		}
		if recipe.link != "" {
			c.Workspace = cmp.Or(c.Workspace, ".") // a shell has no other way to know it
		}
		self, selfErr := os.Executable()
		flags, pinErr := c.pin(in)
		if err := cmp.Or(selfErr, pinErr); err != nil {
			return err
		}
		if err := c.link(self); err != nil {
			return err
		}
		helper.Say(os.Stderr, "the links are in "+c.Dir+"; "+recipe.where)
		if recipe.link == "" {
			return c.printHook(slices.Concat([]string{self, "hook", c.Agent}, flags))
		}
		return c.printVariables(recipe.variable, filepath.Join(c.Dir, recipe.link))
	}
	return fmt.Errorf("no recipe for %.40q: name claude, codex, gemini, crush, opencode, aider or goose", c.Agent)
}

// link makes the links, by default where no sandboxed command can change them.
func (c *setupCommand) link(self string) (err error) {
	if c.Dir = cmp.Or(c.Dir, policy.StatePath(os.Environ(), "bin")); c.Dir == "" {
		return errors.New("the links have no place: set HOME, or name a folder with --dir")
	}
	if c.Dir, err = helper.Absolute(c.Dir); err == nil {
		err = os.MkdirAll(c.Dir, 0o700)
	}
	for _, name := range []string{"sbx-sh", "sbx-bash", "sbx-zsh", prefixName} {
		if err == nil {
			err = replaceLink(self, filepath.Join(c.Dir, name))
		}
	}
	if err != nil {
		return fmt.Errorf("make the links: %w: name another folder with --dir", err)
	}
	return nil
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

func (c *setupCommand) printHook(words []string) error {
	d, err := dialectOf(c.Agent)
	if err != nil {
		return err
	}
	// A binary that has been moved must block the call too.
	command := fmt.Sprintf("%s || exit %d", shellLine(words), exitBlock)
	entry := object{"matcher": "^" + d.tool + "$", "hooks": []object{{"type": "command", "command": command}}}
	if c.Agent == "crush" {
		entry = object{"matcher": entry["matcher"], "command": command}
	}
	return printJSON(object{"hooks": object{d.event: []object{entry}}}, "  ")
}

func (c *setupCommand) printVariables(variable, link string) error {
	env := map[string]string{variable: link, "SBX_WORKSPACE": c.Workspace}
	if c.Profile != "" {
		env["SBX_PROFILE"] = c.Profile
	}
	if c.Agent == "claude" {
		return printJSON(object{"env": env}, "  ")
	}
	words := []string{"env"}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		words = append(words, name+"="+env[name])
	}
	_, err := fmt.Println(shellLine(append(words, c.Agent)))
	return err
}
