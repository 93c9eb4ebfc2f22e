package main

import (
	"strings"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestUndoTool(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("the outer sbx records the changes")
	}
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) {
		f := sbxtest.New(t, user, sbxtest.Apart)
		f.WriteFile(f.Workspace+"/f", "old")
		c := connect(t, f, "", nil)
		expect := func(tool string, in arguments, want string, fails bool) {
			t.Helper()
			if text, failed := c.call(tool, in); failed != fails || !strings.Contains(text, want) {
				t.Errorf("%s %v: %s", tool, in, text)
			}
		}
		expect("write_file", arguments{"path": "f", "content": "new"}, "wrote", false)
		run := c.exec("rm f").Run
		expect("changes", arguments{}, `"command":"rm f","run":"`+run+`","changes":[{"path":"f","change":"deleted"}],"undone":false`, false)
		expect("undo", arguments{"run": run}, `"undid":["`+run+`"]`, false)
		expect("read_file", arguments{"path": "f"}, "new", false)
		f.WriteFile(f.Workspace+"/f", "the user's")
		expect("undo", arguments{}, `"conflicts":[{"path":"f"`, true)
		expect("undo", arguments{"force": true}, "", true)
		expect("read_file", arguments{"path": "f"}, "the user's", false)
	})
}
