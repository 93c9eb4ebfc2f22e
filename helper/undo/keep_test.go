//go:build linux && (amd64 || arm64)

package undo

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

func TestUndoEvictsNoEarlierRun(t *testing.T) {
	r := newRig(t)
	r.config.MaxSize = 100 << 10
	r.put("c=old")
	first, _ := r.run(func(c command) { r.must(c.unlink("c", 0)) })
	r.run(func(c command) { r.must(c.write("big", large)) })
	r.undo(Request{})
	r.run(func(c command) { r.must(c.write("next", "")) })
	if kept := r.kept("rebuildable/*"); len(kept) > 0 {
		t.Errorf("the next run left %q", kept)
	}
	r.undo(only(first))
	r.has("c=old", "!big")
}

func TestWhatForceReplacedStays(t *testing.T) {
	for _, name := range []string{"f", "node_modules/f"} {
		r := newRig(t)
		r.config.MaxSize = 100 << 10
		r.put("c=old", "node_modules/other=")
		first, _ := r.run(func(c command) { r.must(c.unlink("c", 0)) })
		r.run(func(c command) { r.must(c.write(name, "new")) })
		r.put(name + "=" + large)
		id := r.undo(Request{Force: true})
		r.run(func(c command) { r.must(c.write("next", "")) })
		r.undo(only(first))
		// This one is over the bound, so all that can go does.
		r.config.MaxSize = 1
		r.run(func(c command) { r.must(c.write("last", "")) })
		r.undo(only(id))
		r.has("c=old", name+"="+large)
	}
}

func TestRemovedFileWithLateWrites(t *testing.T) {
	r := newRig(t)
	r.put("f=old")
	file, err := os.OpenFile(r.path("f"), os.O_WRONLY|os.O_APPEND, 0)
	r.must(err)
	defer file.Close()
	r.run(func(c command) { r.must(c.unlink("f", 0)) })
	_, err = file.WriteString(" late")
	r.must(err)
	if _, result, err := r.try(Request{}); err != nil || !strings.Contains(strings.Join(result.Gaps, ""), "after it was removed") {
		t.Errorf("%v, gaps %q", err, result.Gaps)
	}
	r.has("f=old late")
}

func TestRebuildableGoesByOrigin(t *testing.T) {
	r := newRig(t)
	r.put("src/a=a", "node_modules/x=x")
	r.run(func(c command) {
		r.must(errors.Join(c.rename("src", "node_modules/src", 0), c.removeAll("node_modules")))
	})
	if kept := r.kept("rebuildable/*"); len(kept) != 1 {
		t.Errorf("rebuildable are %q, want only x", kept)
	}
}

// TestAsAnOrdinaryUser runs this too.
func TestClosedNewDirectory(t *testing.T) {
	for _, mode := range []uint32{0, 0o300, 0o400} {
		r := newRig(t)
		r.put("src/a=a")
		start := r.snapshot()
		body := func(c command) {
			r.must(errors.Join(c.removeAll("src"), c.mkdir("n"), c.write("n/x", "x"), c.chmod("n", mode)))
		}
		r.run(body)
		r.undo(Request{})
		r.isAt(start, "after the undo")

		r.run(body)
		r.must(os.Chmod(r.path("n"), 0o700))
		r.put("n/mine=mine")
		r.must(os.Chtimes(r.path("n"), later, later))
		r.must(os.Chmod(r.path("n"), os.FileMode(mode)))
		if _, result, err := r.try(Request{}); err != nil || result.Applied {
			t.Errorf("mode %o: an added file did not stop the undo: %v", mode, err)
		}
	}
}

// later stands in for a wait: the times of files are coarse.
var later = time.Now().Add(time.Hour)

func TestHardLinksStayLinked(t *testing.T) {
	r := newRig(t)
	r.put("a=old")
	r.must(os.Link(r.path("a"), r.path("b")))
	// The broker records each name of a file before a write.
	r.run(func(c command) { r.must(errors.Join(c.at("b", c.Write), c.write("a", "newer"))) })
	id := r.undo(Request{})
	r.has("a=old", "b=old")
	r.undo(only(id))
	r.has("a=newer", "b=newer")
	r.put("a=one file")
	r.has("b=one file")
}

func TestDirectoryModeFromOutside(t *testing.T) {
	r := newRig(t)
	r.put("src/a=a")
	r.run(func(c command) { r.must(c.chmod("src", 0o750)) })
	r.must(os.Chmod(r.path("src"), 0o700))
	r.stops(Request{}, "src")
}
