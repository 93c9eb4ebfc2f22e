package approval

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestDesk(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("no sandbox can answer a question")
	}
	d := SocketDir(filepath.Join(t.TempDir(), strings.Repeat("long", 40)))
	var m, other Manager
	for _, each := range []*Manager{&m, &other} {
		stop, err := each.Publish(d)
		if err != nil {
			t.Fatal(err)
		}
		defer stop()
	}
	r := create(t, &m, Request{Command: strings.Repeat("x", 1<<20)})
	create(t, &other, Request{})

	// A caller that cannot write the directory is not heard.
	dir, err := d.open()
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	data, _ := json.Marshal(call{ID: r.ID, Answer: Answer{Approved: true}})
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		if callOne(address(dir, name), data, new(reply)) == nil {
			t.Error("a call without its file got a reply")
		}
	}
	if open, err := d.Pending(); err != nil || len(open) != 2 || open[0].Command != r.Command {
		t.Fatalf("%d questions, %v", len(open), err)
	}

	if _, err := d.Resolve(r.ID, Answer{Approved: true, By: "me"}); err != nil {
		t.Fatal(err)
	}
	if _, err := d.Resolve(r.ID, Answer{}); !errors.Is(err, ErrDecided) {
		t.Errorf("a second answer gave %v", err)
	}
	if a, _ := m.Wait(t.Context(), r.ID); a != (Answer{Approved: true, By: "me"}) {
		t.Errorf("got %+v", a)
	}
	if err := os.Chmod(string(d), 0o777); err != nil {
		t.Fatal(err)
	}
	if _, err := d.Pending(); err == nil {
		t.Error("a folder that others can write was used")
	}
}
