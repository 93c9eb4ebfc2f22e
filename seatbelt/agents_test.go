package seatbelt

import (
	"testing"

	"github.com/sbx/sbx/policy/config"
)

// The agents' profiles have more paths and globs than any other that sbx ships.
func TestAgentsProfilesFit(t *testing.T) {
	for _, name := range []string{"claude", "codex", "gemini"} {
		host := newMac(t).host("ws")
		c, err := config.Load(config.Sources{Workspace: host.Workspace, Env: host.Env, Profile: name})
		if err != nil {
			t.Fatal(err)
		}
		_, profile := compile(t, c.Policy, host, Options{ProxyPort: 50123})
		load(profile)
		size := 0
		for _, param := range profile.Params {
			size += len(param.Value)
		}
		t.Logf("%s has %d bytes of rules and %d of paths", name, len(profile.Text), size)
	}
}
