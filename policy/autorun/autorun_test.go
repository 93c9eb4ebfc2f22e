package autorun

import (
	"strings"
	"testing"
)

func TestEveryEntryHasAReasonAndOneOwner(t *testing.T) {
	seen := map[string]bool{}
	for kind, entry := range Entries() {
		if entry.Why == "" || entry.Name != strings.ToLower(entry.Name) || seen[entry.Name] || KindOf(entry.Name) != kind {
			t.Errorf("bad entry %+v", entry)
		}
		seen[entry.Name] = true
	}
}

func TestEveryRecipeHasProtectedSettingsAndAWayIn(t *testing.T) {
	for _, agent := range Agents() {
		r := agent.Recipe
		if len(agent.Loads) == 0 {
			t.Errorf("%s has a recipe, and nothing of its settings is protected", agent.Name)
		}
		if r.Link == "" && r.Hook == nil {
			t.Errorf("%s has neither a stand-in nor a hook", agent.Name)
		}
	}
}
