package conformance

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/helper/sbxtest"
)

// Every call that the differential test knows reaches the journal, by whichever way it takes through the broker.
func TestRandomCallsAreUndone(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("the outer sbx records the changes")
	}
	eachSetting(t, func(t *testing.T, s setting) {
		undone := 0
		rapid.Check(t, func(rt *rapid.T) {
			f := plant(t, s)
			defer f.Remove()
			before, agent := restorable(f.Workspace), startSide(f, s.confined(t, f, roleAgent))
			defer agent.stop() //nolint:errcheck // for a test that fails before it does so
			agent.enter(rt, prelude(false))
			steps := rapid.Custom(func(rt *rapid.T) step { return dice{rt, saltFor(t.Name()), false}.step() })
			var history strings.Builder
			for _, call := range rapid.SliceOfN(steps, 80, 80).Draw(rt, "steps") {
				places := agent.ask(rt, request{Steps: []step{call}, Locate: true}).Places
				if call.Call == "openat2" { // inside, a FIFO cannot be located under RESOLVE_IN_ROOT
					call.arg(aOpenFlags).N |= unix.O_NONBLOCK
				}
				mayWait := len(places) > 0 && places[0].Type == unix.S_IFIFO
				if contained(call, places) && !mayWait && agent.ask(rt, request{Steps: []step{call}}).Errno == 0 {
					fmt.Fprint(&history, "\n\t", call)
				}
			}
			if err := agent.stop(); err != nil {
				rt.Fatalf("sbx ended with %v: %s", err, &agent.stderr)
			}
			// It takes force to look into a directory that the calls have closed.
			undo := f.Sbx("undo", "--force", "--workspace", f.Workspace)
			undo.Dir = f.Home
			out, err := undo.CombinedOutput()
			if err == nil {
				undone++
			} else if !strings.Contains(string(out), "no recorded run") {
				rt.Fatalf("%v: %s%s", err, out, &history)
			}
			if diff := before.diff(restorable(f.Workspace)); diff != "" {
				rt.Fatalf("the undo said %q and left:%s%s", out, diff, &history)
			}
		})
		if undone == 0 {
			t.Error("nothing was undone, so the test proved nothing")
		}
	})
}

// restorable describes all that undo promises of a tree.
func restorable(top string) tree {
	found := tree{}
	_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		var st unix.Stat_t
		must(unix.Lstat(path, &st))
		text := fmt.Sprintf("%v mode=%o owner=%d:%d", err, st.Mode, st.Uid, st.Gid)
		switch st.Mode & unix.S_IFMT {
		case unix.S_IFREG:
			content, err := peek(path)
			text += fmt.Sprintf(" %v %q %v %s", st.Mtim, content, err, attributes(path))
		case unix.S_IFDIR:
			text += attributes(path)
		case unix.S_IFLNK:
			text += fmt.Sprint(st.Mtim, value(os.Readlink(path)))
		}
		found[path] = text
		return nil
	})
	return found
}
