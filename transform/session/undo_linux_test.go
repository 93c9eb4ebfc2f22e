package session_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

func TestUndoReachesOnlyTheSessionsOwnRuns(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("the outer sbx records the changes")
	}
	f := newFixture(t)
	f.WriteFile(f.Workspace+"/a", "old")
	mine, other := open(t, options(t, f, policy.Policy{})), open(t, options(t, f, policy.Policy{}))
	check(t, mine.WriteFile(t.Context(), "a", []byte("new")))
	made, err := mine.Exec(t.Context(), session.Command{Text: "mkdir d; touch d/f"})
	check(t, err)
	theirs, err := other.Exec(t.Context(), session.Command{Text: "touch b"})
	check(t, err)
	if got := fmt.Sprint(made.Changes); got != "[{d created }]" {
		t.Errorf("the changes are %s", got)
	}
	if _, err := mine.Undo(t.Context(), session.UndoOptions{Run: theirs.Run}); err == nil {
		t.Error("it undid another session's run")
	}

	f.WriteFile(f.Workspace+"/d/stray", "")
	result, err := mine.Undo(t.Context(), session.UndoOptions{})
	if !errors.Is(err, session.ErrConflict) || len(result.Conflicts) != 1 || result.Conflicts[0].Path != "d/stray" {
		t.Errorf("%v, %+v", err, result)
	}
	for _, o := range []session.UndoOptions{{Force: true}, {}} {
		result, err = mine.Undo(t.Context(), o)
		check(t, err)
	}
	data, _ := os.ReadFile(f.Workspace + "/a")
	if _, err := os.Stat(f.Workspace + "/b"); err != nil || string(data) != "old" || fmt.Sprint(result.Changes) != "[{a modified }]" {
		t.Errorf("%v; a has %q; %+v", err, data, result)
	}
	runs, err := mine.Changes()
	if err != nil || len(runs) != 4 || runs[0].Command != "write a" || !runs[0].Undone || runs[3].Run != result.Run {
		t.Errorf("%v, %+v", err, runs)
	}

	off := open(t, options(t, f, policy.Policy{NoUndo: true}))
	if _, err := off.Undo(t.Context(), session.UndoOptions{}); !errors.Is(err, transform.ErrRefused) {
		t.Errorf("with undo off: %v", err)
	}
}
