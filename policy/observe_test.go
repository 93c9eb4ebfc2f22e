//go:build unix

package policy

import (
	"errors"
	"os"
	"reflect"
	"testing"
	"time"
)

func TestUnchangedSeesWhatWouldChangeTheResult(t *testing.T) {
	write := func(name, text string) error { return os.WriteFile(name, []byte(text), 0o600) }
	for name, c := range map[string]struct {
		change func(top string) error
		same   bool
	}{
		"nothing":            {func(string) error { return nil }, true},
		"a file in a folder": {func(top string) error { return write(top+"/ws/sub/new", "") }, true},
		"git's index":        {func(top string) error { return write(top+"/ws/.git/index", "") }, true},
		"a new secret":       {func(top string) error { return write(top+"/home/.netrc", "") }, false},
		"a linked key":       {func(top string) error { return os.Symlink(top+"/other", top+"/home/.ssh/id") }, false},
		"a link's target": {func(top string) error {
			return errors.Join(os.Remove(top+"/home/.aws"), os.Symlink("../bbb", top+"/home/.aws"))
		}, false},
		"a new folder":     {func(top string) error { return os.Mkdir(top+"/ws/new", 0o700) }, false},
		"a new repository": {func(top string) error { return os.Mkdir(top+"/ws/sub/.git", 0o700) }, false},
		"a linked hook":    {func(top string) error { return os.Symlink("../../sub/hook", top+"/ws/.git/hooks/pre-commit") }, false},
		"a config of the same size and time": {func(top string) error {
			info, err := os.Stat(top + "/ws/.git/config")
			if err != nil {
				return err
			}
			return errors.Join(write(top+"/ws/.git/config", "[core]\nhooksPath = b\n"), os.Chtimes(top+"/ws/.git/config", time.Time{}, info.ModTime()))
		}, false},
	} {
		m := newMachine(t)
		top := m.root
		for _, dir := range []string{"/home/.ssh", "/ws/sub", "/ws/.git/hooks"} {
			if err := os.MkdirAll(top+dir, 0o700); err != nil {
				t.Fatal(err)
			}
		}
		err := errors.Join(write(top+"/other", ""), write(top+"/ws/.git/config", "[core]\nhooksPath = a\n"), os.Symlink("../aaa", top+"/home/.aws"))
		before := m.resolve(Policy{})
		if err := errors.Join(err, c.change(top)); err != nil {
			t.Fatal(err)
		}
		after := m.resolve(Policy{})
		same := reflect.DeepEqual(before.Rules, after.Rules) && reflect.DeepEqual(before.Folders, after.Folders)
		if unchanged := before.Unchanged(nil); unchanged != c.same || same != c.same {
			t.Errorf("%s: Unchanged is %v, and the same result %v, want %v", name, unchanged, same, c.same)
		}
	}
}
