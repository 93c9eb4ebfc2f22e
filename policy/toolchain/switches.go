package toolchain

// switches turn off what tools do on the side and cannot do in the sandbox, unless the user has set them.
var switches = []struct{ name, value, why string }{
	{"npm_config_update_notifier", "false", "a look for a newer npm would be reported as a denial, in each workspace"},
	{"pnpm_config_update_notifier", "false", "likewise"},
	{"DENO_NO_UPDATE_CHECK", "1", "likewise"},
	{"PIP_DISABLE_PIP_VERSION_CHECK", "1", "likewise"},
	{"DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "true", "likewise"},
	{"DOTNET_GENERATE_ASPNET_CERTIFICATE", "false", "the first run would put a key into the real home directory"},
	{"DOTNET_ADD_GLOBAL_TOOLS_TO_PATH", "false", "and would edit the shell's profile"},
	{"DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK", "true", "and would write into the installation"},
	{"DOTNET_NOLOGO", "true", "and would greet the user in each workspace"},
	{"MSBUILDDISABLENODEREUSE", "1", "MSBuild's servers would end with the run"},
	{"UseSharedCompilation", "false", "and so would the C# compiler's"},
}

func (pl *planner) planSwitches() {
	for _, s := range switches {
		if pl.env.Get(s.name) == "" {
			pl.set(s.name, s.value)
		}
	}
}
