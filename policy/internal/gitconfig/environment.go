package gitconfig

import (
	"strings"

	"github.com/sbx/sbx/policy/shelltext"
)

// FromEnvironment returns the settings that a list of NAME=VALUE gives to git. A numbered
// pair counts whatever GIT_CONFIG_COUNT says. See ENVIRONMENT in git-config(1).
func FromEnvironment(env []string) (settings []Setting) {
	values := map[string]string{}
	for _, entry := range env {
		if strings.HasPrefix(entry, "GIT_CONFIG_") {
			name, value, _ := strings.Cut(entry, "=")
			values[name] = value
		}
	}
	for _, entry := range env {
		if rest, ok := strings.CutPrefix(entry, "GIT_CONFIG_KEY_"); ok {
			number, key, _ := strings.Cut(rest, "=")
			settings = append(settings, named(key, values["GIT_CONFIG_VALUE_"+number]))
		}
	}
	// This is how git -c reaches the programs that git starts.
	for _, pair := range shelltext.Commands(values["GIT_CONFIG_PARAMETERS"], " ")[0] {
		key, value, _ := strings.Cut(pair, "=")
		settings = append(settings, named(key, value))
	}
	return settings
}

// named makes a setting from a key as the command line spells it.
func named(key, value string) Setting {
	key = strings.ToLower(key)
	section, _, _ := strings.Cut(key, ".")
	return Setting{Section: section, Key: key[strings.LastIndexByte(key, '.')+1:], Value: value}
}
