package agents

import (
	"encoding/json"
	"os"
	"path/filepath"

	"strings"

	"github.com/sbx/sbx/policy/autorun"
	"github.com/sbx/sbx/policy/realpath"
)

// agentVariable tells a stand-in whose shell it is.
const agentVariable = "SBX_AGENT"

// loadsEnvFile reports whether the agent's next start would take variables from the
// project's env file, which its commands must then not write. r may be nil.
func loadsEnvFile(r *autorun.Recipe) bool {
	if r == nil || !r.LoadsEnvFile {
		return false
	}
	return r.IgnoreEnvFile == nil || !isOn(r.IgnoreEnvFile)
}

// isOn is false for a file that is not plain JSON, which errs towards protection.
func isOn(s *autorun.Switch) bool {
	const maxSettings = 1 << 20
	home, _ := os.UserHomeDir()
	if !filepath.IsAbs(home) {
		return false
	}
	text, _ := realpath.ReadFile(realpath.Of(filepath.Join(home, s.File)), maxSettings)
	var settings object
	_ = json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &settings)
	section, _ := settings[s.Section].(object)
	return section[s.Key] == true
}
