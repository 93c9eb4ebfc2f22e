// Package config builds a policy from settings files, profiles and flags.
package config

import (
	"errors"

	"github.com/sbx/sbx/policy"
)

// Sources says what to load. The zero value is what sbx run reads with no flags.
type Sources struct {
	// Workspace is the project's folder; empty means the current one.
	Workspace string
	// Env gives HOME, the XDG folders and SBX_PROFILE; nil means this process's.
	Env []string
	// Profile is chosen over $SBX_PROFILE and the files' own choice.
	Profile string
	// File is one more settings file, or forgia's deny.toml. It is trusted.
	File string
	// EnvFiles add variables, but for those that look like credentials.
	EnvFiles []string
	// Flags is the last layer. Its zero fields change nothing.
	Flags policy.Policy
}

// Route says how the commands of one kind of conversation run.
type Route struct {
	// Profile is a value for Sources.Profile.
	Profile string
	// Approval has a person approve each command before it starts.
	Approval bool
}

// Config is what the sources add up to.
type Config struct {
	Policy policy.Policy
	// Router is by kind of conversation. A kind that is missing is refused.
	Router map[string]Route
	// Notice is one line for after a failed run: what an untrusted project
	// file asked for and did not get. It is empty if there is nothing to say.
	Notice string
}

// Load reads the sources. It writes nothing.
func Load(s Sources) (*Config, error) {
	if s.Profile != "" || s.File != "" || len(s.EnvFiles) > 0 {
		return nil, errors.New("settings files are not built yet: use flags")
	}
	return &Config{Policy: s.Flags}, nil
}

// Origin says where an entry of a list such as deny_read or allow_host was
// written: FILE:LINE, a built-in profile, or the flag. It is empty if nowhere.
func (c *Config) Origin(key, entry string) string { return "" }
