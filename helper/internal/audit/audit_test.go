//go:build linux || darwin

package audit

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/policy"
)

func open(t *testing.T, secret ...string) (*Log, string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	l, err := Open(dir+"/log", secret)
	must(t, err)
	return l, dir + "/log"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func lines(t *testing.T, path string) (all []any) {
	text, err := os.ReadFile(path)
	must(t, err)
	for line := range strings.Lines(string(text)) {
		var object any
		must(t, json.Unmarshal([]byte(line), &object))
		all = append(all, object)
	}
	return all
}

// extends reports whether got has all that want has.
func extends(got, want any) bool {
	object, ok := want.(map[string]any)
	if !ok {
		return reflect.DeepEqual(got, want)
	}
	other, _ := got.(map[string]any)
	for name, field := range object {
		if !extends(other[name], field) {
			return false
		}
	}
	return other != nil
}

// Logs outlive releases, so the fixture is never regenerated. Fields may be added.
func TestVersion1IsKept(t *testing.T) {
	l, path := open(t, "hunter2hunter2")
	l.run, l.began = "5f0c1e9a77d3b2c4", time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	l.now = func() time.Time { return l.began.Add(1500 * time.Millisecond) }
	argv := []string{"make", "a<b", "\xff", "x-hunter2hunter2"}
	write := policy.Request{Op: policy.Create, Path: "/etc/x"}
	p := policy.Policy{
		AllowHosts: []string{"a.example:443"}, Env: []string{"A=value"}, Audit: "/logs/a", Waive: []policy.Guarantee{policy.Metadata},
		Limits: policy.Limits{Memory: 1 << 30},
	}
	must(t, errors.Join(
		l.Start(Run{Policy: p, Workspace: "/w", Dir: "/w/sub", Argv: argv, PID: 40, UID: 1000, Complete: true}),
		l.Exec(0, "/usr/bin/make", argv, "/w/sub"),
		l.Proxied(policy.Request{Op: policy.ConnectProxy, Host: "a.example", Port: 443}),
		l.Denied(write, policy.Decision{Why: policy.NotWritable.Reason()}),
		l.Approval(write, false, "timeout"),
		l.Exit(137, "memory", "the command hit its limit of 1G of memory (allow more with --memory)"),
	))
	got, want := lines(t, path), lines(t, "testdata/v1.jsonl")
	if len(got) != len(want) {
		t.Fatalf("%d lines, want %d", len(got), len(want))
	}
	for i := range want {
		if !extends(got[i], want[i]) {
			t.Errorf("got  %v\nwant %v", got[i], want[i])
		}
	}
}

func TestRedaction(t *testing.T) {
	s := secrets{"abcdefgh", "efghijkl", "\xffraw\xfe", ""}
	for text, want := range map[string]string{
		"plain A=b --key=2 TOKEN=":     "plain A=b --key=2 TOKEN=",
		"1 abcdefghijkl 2 abcdefgh":    "1 [redacted] 2 [redacted]",
		"x\xffraw\xfe":                 "x[redacted]",
		"cut abcde...":                 "cut [redacted]...",
		"a...":                         "a...",
		`A_TOKEN=x=y; B_KEY="p q" run`: `A_TOKEN=[redacted]; B_KEY="[redacted]" run`,
		"DB_PASSWORD='":                "DB_PASSWORD='",
	} {
		if got := s.redact(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestNoSecretSurvives(t *testing.T) {
	must(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")))
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.SampledFrom([]rune("xy=.'"))
		s := secrets(rapid.SliceOfN(rapid.StringOfN(letters, 1, 5, -1), 1, 3).Draw(t, "secrets"))
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(append([]string{"x", "y", "...", " KEY="}, s...))).Draw(t, "parts"), "")
		for _, secret := range s {
			if got := s.redact(text); strings.Contains(got, secret) {
				t.Fatalf("%q became %q, which holds %q", text, got, secret)
			}
		}
	})
}

type failsOnce struct{ writes int }

func (f *failsOnce) Close() error { return nil }
func (f *failsOnce) Write(p []byte) (int, error) {
	if f.writes++; f.writes == 1 {
		return 0, syscall.ENOSPC
	}
	return len(p), nil
}

func TestNothingFollowsAGap(t *testing.T) {
	l, _ := open(t)
	must(t, l.file.Close())
	file := new(failsOnce)
	l.file = file
	first, second := l.Exec(1, "a", nil, "/"), l.Exit(0, "", "")
	if !errors.Is(first, syscall.ENOSPC) || !errors.Is(second, first) || file.writes != 1 {
		t.Errorf("got %v, then %v, after %d writes", first, second, file.writes)
	}
}

// The policy looks for symlinks first, but one can be made after that.
func TestOpenFollowsNoSymlink(t *testing.T) {
	l, path := open(t)
	must(t, l.Exit(0, "", ""))
	dir := filepath.Dir(path)
	must(t, errors.Join(os.Symlink(dir, dir+"/folder"), os.Symlink(path, dir+"/link")))
	for _, name := range []string{"/folder/log", "/link"} {
		if _, err := Open(dir+name, nil); err == nil {
			t.Errorf("opened %s", name)
		}
	}
}
