package agents

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/shelltext"
)

const (
	// ExitBlock is the one status on which agents drop a call. On any other
	// failure of a hook they go on without it.
	ExitBlock = 2
	// maxMessage leaves room for the other tools' input, which can hold a file.
	maxMessage = 64 << 20
	// maxCommand is the longest argument that Linux passes: MAX_ARG_STRLEN in execve(2), less the NUL.
	maxCommand = 128<<10 - 1
)

type object = map[string]any

// dialect is how one agent talks to a hook.
type dialect struct {
	agent, event, tool string
	// project is the variable that holds the directory in which the agent was started.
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

// mayRunShell is false for a tool that no agent's shell goes by. A call that
// names another agent's shell, or no tool, must be refused and not passed.
func (d dialect) mayRunShell(tool string) bool {
	anothersShell := slices.ContainsFunc(dialects, func(other dialect) bool { return other.tool == tool })
	return tool == "" || strings.EqualFold(tool, d.tool) || anothersShell
}

// Hook reads one tool call of an agent, and returns the reply that moves its
// command into the sandbox. The reply is nil for a tool that runs no shell.
// After an error, the caller must exit with [ExitBlock].
func Hook(agent string, pin Pin, call io.Reader) (reply map[string]any, err error) {
	d, err := dialectOf(agent)
	if err != nil {
		return nil, err
	}
	message, err := readMessage(call)
	if err != nil {
		return nil, fmt.Errorf("read the tool call: %w: run sbx hook as the agent's %s hook", err, d.event)
	}
	tool, _ := message["tool_name"].(string)
	input, _ := message["tool_input"].(object)
	text, isText := input["command"].(string)
	switch {
	case !d.mayRunShell(tool):
		return nil, nil
	case tool != d.tool || !isText:
		return nil, fmt.Errorf("this is no call of %s with a command as text: check that the hook names the right agent", d.tool)
	case strings.ContainsRune(text, 0):
		return nil, errors.New("the command holds a NUL byte, which no shell can be given: write it as an escape")
	}
	cwd, _ := message["cwd"].(string)
	pin.Workspace = cmp.Or(pin.Workspace, os.Getenv(d.project), cwd, ".")
	if input["command"], err = wrap(agent, pin, text); err != nil {
		return nil, err
	}
	return d.reply(input), nil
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
func wrap(agent string, pin Pin, text string) (string, error) {
	self, selfErr := os.Executable()
	flags, pinErr := pin.resolve()
	shell, shellErr := findShell("bash") // the only one that Gemini CLI and Crush promise their models
	if agent == "claude" || agent == "codex" || shellErr != nil {
		shell, shellErr = shellFor("")
	}
	if err := cmp.Or(selfErr, pinErr, shellErr); err != nil {
		return "", err
	}
	line := shelltext.Join(slices.Concat([]string{self, "run"}, flags, []string{"--", shell, "-c", "--", text}))
	if len(line) > maxCommand {
		return "", fmt.Errorf("the command is over %d KiB once quoted: put it in a file, and run that", (maxCommand+1)>>10)
	}
	return line, nil
}
