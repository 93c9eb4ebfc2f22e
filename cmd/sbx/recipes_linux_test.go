package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sbx/sbx/cmd/sbx/internal/agents"
	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy/autorun"
)

// throughHook returns the text that the agent would run in the place of command.
func throughHook(t *testing.T, f *sbxtest.Fixture, agent, tool, command string) string {
	t.Helper()
	out, status := runHook(f, fmt.Sprintf(`{"tool_name":%q,"tool_input":{"command":%q}}`, tool, command), agent)
	var line string
	quoted := regexp.MustCompile(`"command":(".*")`).FindSubmatch(out)
	if status != 0 || quoted == nil || json.Unmarshal(quoted[1], &line) != nil {
		t.Fatalf("hook %s on %s: status %d, reply %s", agent, tool, status, out)
	}
	return line
}

func TestNoRecipeLetsACommandWriteWhatItsAgentLoads(t *testing.T) {
	for _, agent := range autorun.Agents() {
		t.Run(agent.Name, func(t *testing.T) {
			f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
			names, want := []string{"plain", ".env"}, "plain\n.env\n"
			for _, entry := range agent.Loads {
				names = append(names, entry.Name)
			}
			if agent.Recipe.LoadsEnvFile {
				want = "plain\n"
			}
			command := "for f in " + strings.Join(names, " ") + "; do touch $f && echo $f; done; true"
			var lines []string
			if hook := agent.Recipe.Hook; hook != nil {
				for _, tool := range hook.Tools {
					if !tool.Refused {
						lines = append(lines, throughHook(t, f, agent.Name, tool.Name, command))
					}
				}
			} else {
				start, err := f.Sbx("setup", agent.Name).Output()
				check(t, err)
				env := strings.TrimSuffix(string(start), agent.Name+"\n")
				lines = []string{fmt.Sprintf(`%s sh -c '"$%s" -c "$1"' sh '%s'`, env, agent.Recipe.Variable, command)}
			}
			for _, line := range lines {
				if out, err := f.Command("sh", "-c", line).Output(); err != nil || string(out) != want {
					t.Errorf("%s wrote %q (%v), want %q", line, out, err, want)
				}
			}
		})
	}
}

func TestGeminisRecipeLeavesTheEnvFileToTheProject(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	settings, err := f.Sbx("setup", "gemini").Output()
	check(t, err)
	for _, saved := range []string{string(settings), "\ufeff\r\n" + strings.ReplaceAll(string(settings), "\n", " \r\n")} {
		f.WriteFile(f.Home+"/.gemini/settings.json", saved)
		check(t, f.Command("sh", "-c", throughHook(t, f, "gemini", "run_shell_command", "touch .env")).Run())
		check(t, os.Remove(f.Workspace+"/.env"))
	}
}

func TestHookKnowsClaudesOtherTools(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	for call, want := range map[string]int{
		`"Monitor","tool_input":{"ws":{"url":"ws://a.test"}}`: 0,
		`"Monitor","tool_input":{"script":"ls"}`:              agents.ExitBlock,
		`"Monitor","tool_input":{"ws":{},"command":["ls"]}`:   agents.ExitBlock,
		`"PowerShell","tool_input":{"command":"ls"}`:          agents.ExitBlock,
	} {
		if out, status := runHook(f, `{"tool_name":`+call+`}`, "claude"); status != want || len(out) > 0 {
			t.Errorf("%s: status %d, reply %s", call, status, out)
		}
	}
}
