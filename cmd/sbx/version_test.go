package main

import (
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/sbx/sbx/cmd/sbx/internal/agents"
)

func TestVersionOfEachKindOfBuild(t *testing.T) {
	clone := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: "abc"}, {Key: "vcs.time", Value: "then"}, {Key: "vcs.modified", Value: modified}}
	}
	for _, c := range []struct {
		name, version string
		settings      []debug.BuildSetting
		start, end    string
	}{
		{"release", "v1.2.3", clone("false"), "sbx v1.2.3\ncommit abc of then\nbuilt", "without cgo\n"},
		{"dirty clone", "v1.2.3+dirty", clone("true"), "sbx v1.2.3+dirty\ncommit abc of then, with uncommitted changes\nbuilt", "without cgo\n"},
		{"go install", "v1.2.3", []debug.BuildSetting{{Key: "CGO_ENABLED", Value: "1"}}, "sbx v1.2.3\nbuilt", "with cgo\n"},
		{"no version control", "(devel)", nil, "sbx (unknown version)\nbuilt", "without cgo\n"},
	} {
		got := buildOf(&debug.BuildInfo{Main: debug.Module{Version: c.version}, Settings: c.settings}).String()
		if !strings.HasPrefix(got, c.start) || !strings.HasSuffix(got, c.end) {
			t.Errorf("%s: got %q, want %q...%q", c.name, got, c.start, c.end)
		}
	}
}

func TestReleaseHasEveryLink(t *testing.T) {
	config, err := os.ReadFile("../../.goreleaser.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var links []string
	for _, shell := range agents.Shells {
		links = append(links, "sbx-"+shell)
	}
	links = append(links, agents.PrefixName)
	wanted := []string{"for link in " + strings.Join(links, " ") + ";"}
	for _, link := range links {
		wanted = append(wanted, "dst: /usr/bin/"+link+",")
	}
	for _, want := range wanted {
		if !strings.Contains(string(config), want) {
			t.Errorf(".goreleaser.yaml lacks %q", want)
		}
	}
}
