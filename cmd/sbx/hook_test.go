//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/cmd/sbx/internal/agents"
	"github.com/sbx/sbx/helper/sbxtest"
)

func runHook(f *sbxtest.Fixture, message string, args ...string) (out []byte, status int) {
	cmd := f.Sbx(append([]string{"hook"}, args...)...)
	cmd.Stdin = strings.NewReader(message)
	out, _ = cmd.Output()
	return out, cmd.ProcessState.ExitCode()
}

func TestHookRewritesEachAgentsCall(t *testing.T) {
	for _, c := range []struct{ agent, message, reply string }{
		{
			"claude", `{"session_id":"s","cwd":%s,"permission_mode":"default","hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":%s,"timeout":12345678901234567890},"tool_use_id":"t"}`,
			`{"hookSpecificOutput":{"hookEventName":"PreToolUse","updatedInput":{"command":*,"timeout":12345678901234567890}}}`,
		},
		{
			"codex", `{"session_id":"s","turn_id":"t","cwd":%s,"hook_event_name":"PreToolUse","model":"m","tool_name":"Bash","tool_input":{"command":%s},"tool_use_id":"c"}`,
			`{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow","updatedInput":{"command":*}}}`,
		},
		{
			"gemini", `{"session_id":"s","cwd":%s,"hook_event_name":"BeforeTool","tool_name":"run_shell_command","tool_input":{"command":%s,"dir_path":"."}}`,
			`{"hookSpecificOutput":{"hookEventName":"BeforeTool","tool_input":{"command":*,"dir_path":"."}}}`,
		},
		{"crush", `{"event":"PreToolUse","session_id":"s","cwd":%s,"tool_name":"bash","tool_input":{"command":%s}}`, `{"updated_input":{"command":*}}`},
	} {
		t.Run(c.agent, func(t *testing.T) {
			f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
			cwd, _ := json.Marshal(f.Workspace)
			text, _ := json.Marshal("touch new\ncat >" + f.Workspace + "/made <<'END'\n'; \\ $x \"\nEND")
			out, status := runHook(f, fmt.Sprintf(c.message, cwd, text), c.agent)
			before, after, _ := strings.Cut(c.reply+"\n", "*")
			quoted, starts := strings.CutPrefix(string(out), before)
			quoted, ends := strings.CutSuffix(quoted, after)
			var line string
			if status != 0 || !starts || !ends || json.Unmarshal([]byte(quoted), &line) != nil {
				t.Fatalf("status %d, reply %s, want %s", status, out, c.reply)
			}
			cmd := f.Command("sh", "-c", line)
			cmd.Dir = f.Outside // as after a cd
			check(t, cmd.Run())
			if made, _ := os.ReadFile(filepath.Join(f.Workspace, "made")); string(made) != "'; \\ $x \"\n" {
				t.Errorf("the command wrote %q", made)
			}
			if _, err := os.Stat(filepath.Join(f.Outside, "new")); err == nil {
				t.Error("the command wrote outside the workspace")
			}
		})
	}
}

func TestHookBlocksWhatItCannotRewrite(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	call := func(command string) string { return `{"tool_name":"Bash","tool_input":{"command":` + command + `}}` }
	for _, c := range []struct{ args, message string }{
		{"claude", ""}, {"claude", "{"}, {"claude", "null"}, {"claude", "[]"}, {"claude", `{"tool_name":"Bash"}`},
		{"claude", call(`["ls"]`)}, {"claude", call(`"a\u0000b"`)}, {"claude", call(`"` + strings.Repeat("'", 70000) + `"`)},
		{"gemini", call(`"ls"`)}, {"nobody", call(`"ls"`)}, {"", call(`"ls"`)},
		{"claude --typo", call(`"ls"`)}, {"claude --profile nothing", call(`"ls"`)},
	} {
		if out, status := runHook(f, c.message, strings.Fields(c.args)...); status != agents.ExitBlock || len(out) > 0 {
			t.Errorf("hook %s on %.60s: status %d, reply %s", c.args, c.message, status, out)
		}
	}
	if out, status := runHook(f, `{"tool_name":"Read","tool_input":{"file_path":"a"}}`, "claude"); status != 0 || len(out) > 0 {
		t.Errorf("another tool: status %d, reply %s", status, out)
	}
}
