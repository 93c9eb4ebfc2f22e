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

	"github.com/sbx/sbx/policy/autorun"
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

// hookOf returns how an agent talks to a hook.
func hookOf(agent string) (*autorun.Hook, error) {
	if r := autorun.RecipeFor(agent); r != nil && r.Hook != nil {
		return r.Hook, nil
	}
	return nil, fmt.Errorf("no hook for %.40q: name %s", agent, oneOf(HookNames()))
}

func oneOf(names []string) string {
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// replyTo has an agent go on with another input.
func replyTo(agent string, hook *autorun.Hook, input object) object {
	output := object{"hookEventName": hook.Event}
	switch agent {
	case "crush":
		return object{"updated_input": input}
	case "gemini":
		output["tool_input"] = input
	case "codex": // it takes a new input only with "allow"
		output["permissionDecision"], output["updatedInput"] = "allow", input
	default: // with no decision, the agent's own permission rules still apply
		output["updatedInput"] = input
	}
	return object{"hookSpecificOutput": output}
}

// mayRunCommand is false for a tool that runs none in any agent. A call that
// names another agent's shell, or no tool, must be refused and not passed.
func mayRunCommand(name string) bool {
	isNamed := func(tool autorun.Tool) bool { return strings.EqualFold(tool.Name, name) }
	return name == "" || slices.ContainsFunc(HookNames(), func(agent string) bool {
		return slices.ContainsFunc(autorun.RecipeFor(agent).Hook.Tools, isNamed)
	})
}

// Hook reads one tool call of an agent, and returns the reply that moves its
// command into the sandbox. The reply is nil for a tool that runs no shell.
// After an error, the caller must exit with [ExitBlock].
func Hook(agent string, pin Pin, call io.Reader) (reply map[string]any, err error) {
	hook, err := hookOf(agent)
	if err != nil {
		return nil, err
	}
	message, err := readMessage(call)
	if err != nil {
		return nil, fmt.Errorf("read the tool call: %w: run sbx hook as the agent's %s hook", err, hook.Event)
	}
	name, _ := message["tool_name"].(string)
	var tool autorun.Tool
	if i := slices.IndexFunc(hook.Tools, func(tool autorun.Tool) bool { return tool.Name == name }); i >= 0 {
		tool = hook.Tools[i]
	}
	input, _ := message["tool_input"].(object)
	text, isText := input["command"].(string)
	runsNothing := tool.Otherwise != "" && input[tool.Otherwise] != nil && input["command"] == nil
	switch shell := hook.Tools[0].Name; {
	case !mayRunCommand(name), runsNothing:
		return nil, nil
	case tool.Refused:
		return nil, fmt.Errorf("the commands of %s cannot be confined by a hook: use %s", name, shell)
	case tool.Name == "" || !isText:
		return nil, fmt.Errorf("this is no call of %s with a command as text: check that the hook names the right agent", shell)
	case strings.ContainsRune(text, 0):
		return nil, errors.New("the command holds a NUL byte, which no shell can be given: write it as an escape")
	}
	cwd, _ := message["cwd"].(string)
	if pin.Workspace == "" {
		if pin.Workspace, err = pin.Find(cmp.Or(os.Getenv(hook.Project), cwd, ".")); err != nil {
			return nil, err
		}
	}
	if input["command"], err = wrap(agent, pin, text); err != nil {
		return nil, err
	}
	return replyTo(agent, hook, input), nil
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
	if pin.confines && loadsEnvFile(autorun.RecipeFor(agent)) {
		flags = append(flags, "--deny-write="+autorun.EnvFile)
	}
	line := shelltext.Join(slices.Concat([]string{self, "run", "--for-agent"}, flags, []string{"--", shell, "-c", "--", text}))
	if len(line) > maxCommand {
		return "", fmt.Errorf("the command is over %d KiB once quoted: put it in a file, and run that", (maxCommand+1)>>10)
	}
	return line, nil
}
