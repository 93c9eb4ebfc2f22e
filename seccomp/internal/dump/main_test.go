//go:build linux && (amd64 || arm64)

package main

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
)

var update = flag.Bool("update", false, "rewrite testdata/default.txt")

// With the golden file, a change to the default filter shows in a diff.
func TestDefaultFilterIsGolden(t *testing.T) {
	const golden = "testdata/default.txt"
	got, err := dump(nil)
	if err == nil && *update {
		err = os.WriteFile(golden, []byte(got), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if changes := diff.Diff(golden, want, "the table", []byte(got)); changes != nil {
		t.Errorf("%s\nif that is meant, run go generate ./seccomp", changes)
	}
}

func TestFeaturesAreChosenByName(t *testing.T) {
	const trapsExec = "execve execveat\n\tbroker: "
	for name, want := range map[string]bool{"TrapExec": true, "TrapReads": false} {
		if text, err := dump([]string{name}); err != nil || strings.Contains(text, trapsExec) != want {
			t.Errorf("with %s, whether exec goes to the broker is not %v (%v)", name, want, err)
		}
	}
	if _, err := dump([]string{"Trap"}); err == nil || !strings.Contains(err.Error(), "TrapExec") {
		t.Errorf("an unknown feature gives %v", err)
	}
}
