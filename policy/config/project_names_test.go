package config

import (
	"strings"
	"testing"
)

func TestProjectNamesAreTheAgents(t *testing.T) {
	for got, want := range map[string]string{
		claudeProject("/home/me/my_app.v2"):           "-home-me-my-app-v2",
		claudeProject("/é/😀*"):                        "------",
		claudeProject("/" + strings.Repeat("a", 200)): "-" + strings.Repeat("a", 199) + "-*",
		geminiProject("/home/me/_My  App"):            "my-app{,-[0-9],-[0-9][0-9]}",
		geminiProject("/é"):                           "project{,-[0-9],-[0-9][0-9]}",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
