package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper"
	"github.com/sbx/sbx/policy"
)

const (
	// exitBlock is the one status on which agents drop a call. On any other
	// failure of a hook they go on without it.
	exitBlock = 2
	// maxMessage leaves room for the other tools' input, which can hold a file.
	maxMessage = 64 << 20
	// maxCommand is the longest argument that Linux passes.
	maxCommand = 128<<10 - 1
)

type object = map[string]any

// dialect is how one agent talks to a hook.
type dialect struct {
	agent, event, tool string
	// project is the variable that holds the folder in which the agent was started.
	project string
	reply   func(input object) object
}

var dialects = []dialect{
	// With no decision, the agent's own permission rules still apply.
	{"claude", "PreToolUse", "Bash", "CLAUDE_PROJECT_DIR", func(input object) object {
		return object{"hookSpecificOutput": object{"hookEventName": "PreToolUse", "updatedInput": input}}
	}},
	// Codex takes a new input only with "allow".
	{"codex", "PreToolUse", "Bash", "", func(input object) object {
		return object{"hookSpecificOutput": object{"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": input}}
	}},
	{"gemini", "BeforeTool", "run_shell_command", "GEMINI_PROJECT_DIR", func(input object) object {
		return object{"hookSpecificOutput": object{"hookEventName": "BeforeTool", "tool_input": input}}
	}},
	{"crush", "PreToolUse", "bash", "CRUSH_PROJECT_DIR", func(input object) object { return object{"updated_input": input} }},
}

func dialectOf(agent string) (dialect, error) {
	if i := slices.IndexFunc(dialects, func(d dialect) bool { return d.agent == agent }); i >= 0 {
		return dialects[i], nil
	}
	return dialect{}, fmt.Errorf("no hook for %.40q: name claude, codex, gemini or crush", agent)
}

// pinFlags fix the policy of an agent's commands.
type pinFlags struct {
	Workspace string `placeholder:"DIR" env:"SBX_WORKSPACE" help:"The project's folder."`
	Profile   string `placeholder:"NAME" env:"SBX_PROFILE" help:"Use a named profile."`
}

// pin makes the workspace absolute, checks the settings, and returns the flags as words.
func (f *pinFlags) pin(in *invocation) (words []string, err error) {
	if f.Workspace != "" {
		if f.Workspace, err = helper.Absolute(f.Workspace); err != nil {
			return nil, err
		}
		words = append(words, "--workspace="+f.Workspace)
	}
	if f.Profile != "" {
		words = append(words, "--profile="+f.Profile)
	}
	settings, err := (&policyFlags{Workspace: f.Workspace, Profile: f.Profile}).load(in)
	if err == nil && f.Workspace != "" && settings.Policy.Confines() {
		err = policy.Check(settings.Policy, policy.Host{Workspace: f.Workspace, Env: os.Environ()})
	}
	return words, err
}

type hookCommand struct {
	Agent string `arg:"" help:"claude, codex, gemini or crush."`
	pinFlags
}

func (c *hookCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	d, err := dialectOf(c.Agent)
	if err != nil {
		return err
	}
	message, err := readMessage(os.Stdin)
	if err != nil {
		return fmt.Errorf("read the tool call: %w: run sbx hook as the agent's %s hook", err, d.event)
	}
	tool, _ := message["tool_name"].(string)
	input, _ := message["tool_input"].(object)
	text, isText := input["command"].(string)
	switch {
	case tool != "" && !strings.EqualFold(tool, d.tool) && !slices.ContainsFunc(dialects, func(other dialect) bool { return other.tool == tool }):
		return nil // it runs no shell
	case tool != d.tool || !isText:
		return fmt.Errorf("this is no call of %s with a command as text: check that the hook names the right agent", d.tool)
	case strings.ContainsRune(text, 0):
		return errors.New("the command holds a NUL byte, which no shell can be given: write it as an escape")
	}
	cwd, _ := message["cwd"].(string)
	c.Workspace = cmp.Or(c.Workspace, os.Getenv(d.project), cwd, ".")
	if input["command"], err = c.wrap(in, text); err != nil {
		return err
	}
	return printJSON(d.reply(input), "")
}

func readMessage(r io.Reader) (message object, err error) {
	limited := &io.LimitedReader{R: r, N: maxMessage}
	decoder := json.NewDecoder(limited)
	decoder.UseNumber() // the other fields go back as they came
	if err = decoder.Decode(&message); limited.N == 0 {
		return nil, fmt.Errorf("it is over %d MiB", maxMessage>>20)
	}
	return message, err
}

// wrap returns shell text that runs text in the sandbox. Text that looks
// wrapped already is wrapped again, since a model can write that too.
func (c *hookCommand) wrap(in *invocation, text string) (string, error) {
	self, selfErr := os.Executable()
	flags, pinErr := c.pin(in)
	shell, shellErr := findShell("bash") // the only one that Gemini CLI and Crush promise their models
	if c.Agent == "claude" || c.Agent == "codex" || shellErr != nil {
		shell, shellErr = shellFor("")
	}
	if err := cmp.Or(selfErr, pinErr, shellErr); err != nil {
		return "", err
	}
	line := shellLine(slices.Concat([]string{self, "run"}, flags, []string{"--", shell, "-c", "--", text}))
	if len(line) > maxCommand {
		return "", fmt.Errorf("the command is over %d KiB once quoted: put it in a file, and run that", (maxCommand+1)>>10)
	}
	return line, nil
}
