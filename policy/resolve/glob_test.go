package resolve_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/internal/policytest"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
)

func TestGlobsAndTheirRanks(t *testing.T) {
	repo := []string{"ws/.git/HEAD: ref: refs/heads/main", "ws/.git/objects/"}
	for name, c := range map[string]struct {
		policy.Policy
		entries  []string
		verdicts string
	}{
		"a deny matches exactly or folded": {
			Policy:   policy.Policy{DenyRead: []string{"[!a-z]*.key", "*.PEM"}},
			verdicts: "-read ws/A.key -read ws/1.KEY +read ws/a.key -read ws/a.pem",
		},
		"a negated class stays in one name": {
			Policy:   policy.Policy{DenyRead: []string{"a[!x]b*", "c[^-z]d*"}, Write: []string{"$R/out/a[!x]b*"}},
			verdicts: "-read ws/a-b +read ws/a/b -read ws/cad +read ws/c-d +read ws/c/d +write out/a-b -write out/a/b",
		},
		"a range stays in one name": {
			Policy:   policy.Policy{DenyRead: []string{"a[.-_]b*", "c[!+-9]d*"}, Write: []string{"$R/out/a[x+-9]b*", `$R/out/c[\--\9]d*`}},
			verdicts: "-read ws/a.b -read ws/a0b -read ws/a_b +read ws/a/b +read ws/c.d +read ws/c/d -read ws/cad +write out/a.b +write out/a9b +write out/axb -write out/a/b +write out/c-d -write out/c/d",
		},
		"a bracket in first place is a member": {
			Policy:   policy.Policy{DenyRead: []string{"a[!]]b*", "c[^]-x]d*", "e[]!]f*"}},
			verdicts: "-read ws/a0b +read ws/a]b +read ws/a/b -read ws/cad +read ws/c-d -read ws/e]f -read ws/e!f +read ws/e0f",
		},
		"a hidden home leaves the way to a missing grant": {
			Policy:   policy.Policy{HideHome: true, Write: []string{"~/a/b/c", "~/.gnupg/d", "~/e/f"}, DenyWrite: []string{"~/e"}},
			verdicts: "+mkdir home/a +mkdir home/a/b -create home/a -move home/a -mkdir home/a/x -read home/a/x -mkdir home/.gnupg -mkdir home/e",
		},
		"a hidden home does not lift a deny above it": {
			Policy:   policy.Policy{HideHome: true, Write: []string{"~/a/b"}, DenyWrite: []string{"$R"}},
			verdicts: "-mkdir home/a +mkdir home/a/b",
		},
		"a glob grant ranks like a path on its folder": {
			Policy:   policy.Policy{Write: []string{".claude/*.md", "docs/*.md", "*.json"}, DenyWrite: []string{"docs"}},
			verdicts: "+write ws/.claude/a.md -write ws/.claude/a.sh -write ws/docs/a.md -write ws/.mcp.json",
		},
		"a glob grant leaves a repository protected": {
			Policy:   policy.Policy{Write: []string{"$R/other/**"}},
			entries:  []string{"other/.git/"},
			verdicts: "+write other/a/b -write other/.git/config -move other/.git",
		},
		"a glob grant opens part of a hidden folder": {
			Policy:   policy.Policy{Read: []string{"~/.ssh/*.pub"}},
			verdicts: "+read home/.ssh/id.pub -read home/.ssh/id -read home/.ssh/a/id.pub -write home/.ssh/id.pub",
		},
		"brackets alone may be meant as written": {
			Policy:   policy.Policy{DenyRead: []string{"app/[id]", "lib/[id]*"}},
			verdicts: "-read ws/app/[id]/a -read ws/app/i +read ws/app/x -read ws/lib/i +read ws/lib/[id]",
		},
		"an exception lifts only earlier globs": {
			Policy:   policy.Policy{DenyRead: []string{"*.env", "c.env", "!a.env", "!b.env", "!c.env", "b.*"}},
			verdicts: "+read ws/a.env -read ws/A.env -read ws/b.env -read ws/c.env -read ws/d.env",
		},
		"the way to a socket stays in place": {
			Policy:   policy.Policy{AllowSockets: []string{"run/db/s"}},
			verdicts: "-move ws/run -move ws/run/db +mkdir ws/run +move ws/run/db/s +move ws/run/other",
		},
		"a repository takes files and new folders": {
			Policy: policy.Policy{AllowGit: true}, entries: repo,
			verdicts: "+create ws/.git/index +mkdir ws/.git/a +remove ws/.git/a -move ws/.git/a -chmod ws/.git -write ws/.git/config.worktree " +
				"-mkdir ws/.git/hooks -create ws/.git/modules/a/b/config +create ws/.git/refs/config -mkdir ws/a/b/.git -create ws/HEAD",
		},
		"a grant lifts a guard of git's": {
			Policy: policy.Policy{AllowGit: true, Write: []string{"a/.git"}}, entries: repo,
			verdicts: "+write ws/a/.git/config -write ws/b/.git/config",
		},
		"a hidden home keeps git's settings": {
			Policy: policy.Policy{HideHome: true, Read: []string{"~/open"}}, entries: []string{"home/.gitconfig: "},
			verdicts: "-read home/a +read home/open/a +read home/.gitconfig -write home/.gitconfig +read ws/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := policytest.NewMachine(t, c.entries...)
			m.Expect(m.Resolve(c.Policy), c.verdicts)
		})
	}
}

func TestADenyTakesNamedClasses(t *testing.T) {
	m := policytest.NewMachine(t)
	m.Expect(m.Resolve(policy.Policy{DenyRead: []string{"key[[:digit:]]", "p[[:punct:]]", "g[[:graph:]]"}, DenyWrite: []string{"d/[![:digit:]_]*"}}),
		"-read ws/key7 +read ws/keyd -read ws/p! -read ws/p# -read ws/p] -read ws/p~ +read ws/pa +read ws/p5 -read ws/g! -read ws/gz "+
			"-write ws/d/a +write ws/d/1 +write ws/d/_")
	m.Expect(m.Resolve(policy.Policy{DenyRead: []string{"a[:_]b*"}}), "-read ws/a:b +read ws/a-b")
}

func TestTheWayToATempFolderStaysInPlace(t *testing.T) {
	m := policytest.NewMachine(t, "ws/a/tmp/")
	m.Expect(m.Resolve(policy.Policy{Env: []string{"TMPDIR"}}, "TMPDIR=$R/ws/a/tmp"), "-move ws/a -move ws/a/tmp +move ws/a/tmp/b +move ws/a/b")
}

func TestARepositoryOutsideNamesItsFlag(t *testing.T) {
	m := policytest.NewMachine(t, ".git/HEAD: ref: refs/heads/main", ".git/objects/")
	q := policy.Request{Op: policy.Create, Path: m.Root + "/.git/index.lock"}
	if d := m.Resolve(policy.Policy{}).Decide(q); d.Allowed || d.Flag != "--allow-git" {
		t.Errorf("got %+v", d)
	}
	m.Expect(m.Resolve(policy.Policy{AllowGit: true}), "+create .git/index.lock -write .git/config -create beside")
}

func TestMacGetsAPrivateTemp(t *testing.T) {
	m := policytest.NewMachine(t, "tmp/")
	inherited, long := m.Root+"/tmp", "/nowhere/"+strings.Repeat("x", resolve.MaxMacScratch)+"/s"
	for _, c := range []struct {
		os, scratch, want string
		env               []string
	}{
		{os: "darwin", scratch: "/nowhere/s", want: "/nowhere/s"},
		{os: "darwin", scratch: long, want: path.Join(realpath.Of("/tmp"), "s")},
		{os: "darwin", scratch: "/nowhere/s", want: inherited, env: []string{"TMPDIR"}},
		{os: "darwin", want: inherited},
		{os: "linux", scratch: "/nowhere/s", want: inherited, env: []string{"TMPDIR"}},
	} {
		m.Host.OS, m.Host.Scratch = c.os, c.scratch
		r := m.Resolve(policy.Policy{Env: c.env}, "TMPDIR="+inherited)
		if !slices.Contains(m.CommandEnv(r, "TMPDIR="+inherited), "TMPDIR="+c.want) || (r.Scratch == "") != (c.want == inherited) {
			t.Errorf("%+v: got the scratch folder %q and %q", c, r.Scratch, m.CommandEnv(r, "TMPDIR="+inherited))
		}
		m.Expect(r, "+create tmp/a +create "+c.want+"/a")
	}
}
