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
			w := newTwins(t, rt, s, map[string]int{})
			f := w.inside.fixture
			before := restorable(f.Workspace)
			w.run(prelude(false)...)
			steps := rapid.Custom(func(rt *rapid.T) step { return dice{rt, saltFor(t.Name()), false}.step() })
			w.run(rapid.SliceOfN(steps, 60, 60).Draw(rt, "steps")...)
			if err := w.inside.stop(); err != nil {
				rt.Fatalf("sbx ended with %v: %s", err, &w.inside.stderr)
			}
			// It takes force to look into a directory that the calls have closed.
			out, err := f.Sbx("undo", "--force").CombinedOutput()
			if err == nil {
				undone++
			} else if !strings.Contains(string(out), "no recorded run") {
				rt.Fatalf("%v: %s%s", err, out, w.history())
			}
			if diff := before.diff(restorable(f.Workspace)); diff != "" {
				rt.Fatalf("the undo said %q and left:%s%s", out, diff, w.history())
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
