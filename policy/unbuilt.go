package policy

// unbuilt names a setting that nothing enforces yet, so that it is refused and not ignored.
func (p Policy) unbuilt() string {
	for name, used := range map[string]bool{
		"ask_command": len(p.AskCommands) > 0,
		"ask":         p.Ask,
		"services":    len(p.Services) > 0,
	} {
		if used {
			return name
		}
	}
	return ""
}
