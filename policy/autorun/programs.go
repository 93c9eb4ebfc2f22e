package autorun

// programs is the table. The rows of claude, codex, gemini and opencode come from tracing
// the file calls of the versions that docs/agents.md names. The others have not been run.
var programs = []Program{
	{Name: "git", Kind: Git, Loads: []Entry{{".git", "its config and hooks name programs"}}},
	{Name: "sbx", Kind: Sbx, Loads: []Entry{{".sbx.toml", "the policy of later runs"}}},
	{
		Name: "claude", Kind: Agent,
		Loads: []Entry{
			{".claude", "hooks, skills, workflows, scheduled tasks, and the variables of this recipe"},
			{".mcp.json", "servers to start"},
		},
		Recipe: &Recipe{
			Variable: "CLAUDE_CODE_SHELL_PREFIX", Link: "sbx-prefix",
			Where: "merge this into .claude/settings.local.json in the project",
			Hook: &Hook{Event: "PreToolUse", Project: "CLAUDE_PROJECT_DIR", Tools: []Tool{
				{Name: "Bash", Why: "the shell"},
				{Name: "Monitor", Why: "it follows the output of a command, or else a WebSocket", Otherwise: "ws"},
				{Name: "PowerShell", Why: "a second shell, which a setting turns on", Refused: true},
			}},
		},
	},
	{
		Name: "codex", Kind: Agent,
		Loads: []Entry{
			{".codex", "settings, hooks, rules and servers to start"},
			{".agents", "skills with their scripts, which Gemini CLI and opencode load too"},
		},
		Recipe: &Recipe{
			Where: "merge this into ~/.codex/hooks.json, trust it with /hooks (Codex skips it until then), and run codex -s danger-full-access",
			Hook:  &Hook{Event: "PreToolUse", Tools: []Tool{{Name: "Bash", Why: "what hooks are told for exec_command"}}},
		},
	},
	{
		Name: "gemini", Kind: Agent,
		Loads: []Entry{{".gemini", "settings, hooks, servers to start, and an env file"}},
		Recipe: &Recipe{
			Where:        "merge this into ~/.gemini/settings.json",
			Hook:         &Hook{Event: "BeforeTool", Project: "GEMINI_PROJECT_DIR", Tools: []Tool{{Name: "run_shell_command", Why: "the shell"}}},
			LoadsEnvFile: true, IgnoreEnvFile: &Switch{".gemini/settings.json", "advanced", "ignoreLocalEnv"},
		},
	},
	{
		Name: "crush", Kind: Agent,
		Loads: []Entry{
			{".crush", "settings and commands"},
			{".crush.json", "hooks and servers to start"},
			{"crush.json", "the same"},
			{".crushrc", "settings in the form of a script"},
			{"crushrc", "the same"},
		},
		Recipe: &Recipe{
			Where:        "merge this into ~/.config/crush/crush.json",
			Hook:         &Hook{Event: "PreToolUse", Project: "CRUSH_PROJECT_DIR", Tools: []Tool{{Name: "bash", Why: "the shell"}}},
			LoadsEnvFile: true,
		},
	},
	{
		Name: "opencode", Kind: Agent,
		Loads: []Entry{
			{".opencode", "settings, plugins and tools"},
			{"opencode.json", `plugins, servers to start, and "shell", which beats $SHELL`},
			{"opencode.jsonc", "the same"},
			{"tui.json", "plugins of the full-screen interface"},
			{"tui.jsonc", "the same"},
		},
		Recipe: &Recipe{Variable: "SHELL", Link: "sbx-bash", Where: "start opencode like this, with no shell in its own settings"},
	},
	{
		Name: "aider", Kind: Agent,
		Loads: []Entry{
			{".aider.conf.yml", "commands to lint and test with, and variables to set"},
			{".aider.model.settings.yml", "where the model's requests go, with the user's key"},
		},
		Recipe: &Recipe{Variable: "SHELL", Link: "sbx-bash", Where: "start aider like this, on a terminal", LoadsEnvFile: true},
	},
	{
		Name: "goose", Kind: Agent,
		Loads: []Entry{
			{".goose", "recipes and skills"},
			{".goosehints", "it pulls the files that it names into each session"},
			{".gooseignore", "the files that goose's own tools leave alone"},
		},
		Recipe: &Recipe{Variable: "GOOSE_SHELL", Link: "sbx-bash", Where: "start goose like this"},
	},
	{Name: "pi", Kind: Agent, Loads: []Entry{{".pi", "extensions, and the path of its shell"}}},
	{Name: "cursor", Kind: Agent, Loads: []Entry{{".cursor", "hooks and servers to start"}}},
	{Name: "vtcode", Kind: Agent, Loads: []Entry{{".vtcode", "settings, and the policy of its tools"}}},
	{Name: "vscode", Kind: Editor, Loads: []Entry{{".vscode", "tasks that run on opening, paths of tools, and servers to start"}}},
	{Name: "jetbrains", Kind: Editor, Loads: []Entry{{".idea", "start-up tasks and file watchers"}}},
	{Name: "zed", Kind: Editor, Loads: []Entry{{".zed", "tasks, and paths of language servers"}}},
	{Name: "helix", Kind: Editor, Loads: []Entry{{".helix", "commands of language servers and formatters"}}},
}
