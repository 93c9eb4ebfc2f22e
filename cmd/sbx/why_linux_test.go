package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/transform/session"
)

// whyFlags are drawn from to make policies. Each is tried alone too.
func whyFlags(f *sbxtest.Fixture) [][]string {
	return [][]string{
		{}, {"--policy", "read-only"}, {"--allow-git"}, {"--hide-home"}, {"--deny-read", "**/.env"}, {"--deny-read", "src"},
		{"--deny-write", "src/a"}, {"--deny-write", "**/*.lock"}, {"--write", f.Outside}, {"--write", ".claude"},
		{"--write", f.Outside + "/new/deep"}, {"--read", "~/.ssh"}, {"--read", "~"},
	}
}

// whyFixture returns the targets. Without a sandbox, the user could read and write each.
func whyFixture(t *testing.T, f *sbxtest.Fixture) (targets, readOnly []string) {
	for _, name := range []string{"src/a", "src/b.lock", "src/.env", ".git/index", ".claude/settings.json"} {
		f.WriteFile(f.Workspace+"/"+name, "text\n")
		targets = append(targets, name)
	}
	f.WriteFile(f.Home+"/notes", "text\n")
	f.Symlink(f.Outside+"/f", f.Workspace+"/link")
	shm := "/dev/shm/" + strings.ReplaceAll(f.Workspace, "/", "-")
	t.Cleanup(func() { _ = os.RemoveAll(shm) })
	targets = append(targets, "new", "src/new/deep/file", ".git/HEAD", ".git/config", ".git/hooks/new", ".git/sharedindex.1", ".mcp.json", "link",
		f.Home+"/notes", f.Home+"/.ssh/id_test", f.Outside+"/f", f.Outside+"/new/deep/file", f.Temp+"/new", shm, shm+"/inside", "/dev/null")
	if node := f.Workspace + "/node"; f.User.UID == 0 && unix.Mknod(node, unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))) == nil {
		targets = append(targets, node)
	}
	outside := f.Command("sleep", "600")
	check(t, outside.Start())
	t.Cleanup(func() { _ = outside.Wait() }) // the test's context has ended it
	for _, entry := range []string{"status", "mountinfo", "net/dev", "sched", "environ", "maps", "fdinfo/0", "cwd/src/a"} {
		readOnly = append(readOnly, fmt.Sprintf("/proc/%d/%s", outside.Process.Pid, entry))
	}
	return targets, append(readOnly, "/proc/self/environ")
}

// The command opens the target as a shell does, and takes away again what it made.
var whyActs = map[string]string{
	"read":  `true <"$1"`,
	"write": `[ -e "$1" ] && { true >>"$1"; exit; }; mkdir -p "$(dirname "$1")" && true >"$1"`,
}

func TestWhyAnswersAsTheRunDoes(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("sbx why does not know the outer policy")
	}
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) {
		t.Parallel()
		f := sbxtest.New(t, user, sbxtest.Apart)
		targets, readOnly := whyFixture(t, f)
		choices := whyFlags(f)
		policies := slices.Clone(choices)
		random := rand.New(rand.NewPCG(13, uint64(user.UID)))
		for range 12 {
			pick := func() []string { return choices[2+random.IntN(len(choices)-2)] }
			policies = append(policies, slices.Concat(pick(), pick(), pick()))
		}
		verdicts := map[bool]int{}
		for i, flags := range policies {
			for _, target := range slices.Concat(targets, readOnly) {
				for _, action := range []string{"read", "write"} {
					// The first policies meet every target, and the others a sample.
					if i > 4 && random.IntN(4) > 0 || action == "write" && slices.Contains(readOnly, target) {
						continue
					}
					if allowed, tried := compareWhy(t, f, flags, action, target); tried {
						verdicts[allowed]++
					}
				}
			}
		}
		if t.Log(verdicts); verdicts[true] < 100 || verdicts[false] < 100 {
			t.Error("too few acts were tried")
		}
	})
}

func compareWhy(t *testing.T, f *sbxtest.Fixture, flags []string, action, target string) (allowed, tried bool) {
	path := target
	if path[0] != '/' {
		path = f.Workspace + "/" + path
	}
	// made is the first name on the way that is missing.
	var made string
	for at := path; !exists(at); at = at[:strings.LastIndexByte(at, '/')] {
		made = at
	}
	if made != "" && action == "read" {
		return false, false
	} else if made != "" {
		defer os.RemoveAll(made) //nolint:errcheck // the next comparison would show it
	}
	var why struct {
		Allowed bool
		Reason  string
	}
	out, err := f.Sbx(slices.Concat([]string{"why", "--json"}, flags, []string{action, target})...).Output()
	if json.Unmarshal(out, &why) != nil {
		t.Fatalf("why %q %s %s: %v", flags, action, target, err)
	}
	var run session.Result
	out, err = f.Sbx(slices.Concat([]string{"run", "--json"}, flags, []string{"--", "sh", "-c", whyActs[action], "sh", target})...).Output()
	check(t, err)
	check(t, json.Unmarshal(out, &run))
	if why.Allowed != (run.ExitCode == 0) {
		t.Errorf("%q %s %s: why says %+v, and the run %+v", flags, action, target, why, run)
	}
	// The floor denies a read without a word.
	if !why.Allowed && action == "write" && (len(run.Denials) == 0 || run.Denials[0].Reason != why.Reason) {
		t.Errorf("%q %s %s: why gives the reason %q, and the run %+v", flags, action, target, why.Reason, run.Denials)
	}
	return why.Allowed, true
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
