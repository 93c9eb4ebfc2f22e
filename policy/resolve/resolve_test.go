package resolve_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/internal/policytest"
	"github.com/sbx/sbx/policy/resolve"
)

func TestFileRules(t *testing.T) {
	for name, c := range map[string]struct {
		files, env []string
		policy     policy.Policy
		want       string
	}{
		"a closed home": {want: "+write ws/a/b -read home/notes -write home/notes +read other"},
		"defaults": {policy: policy.Policy{OpenHome: true}, want: `+write ws/a/b +read home/notes -write home/notes -write other -chmod home
			-read home/.ssh/id -read home/.SSH/id -read home/.ſsh/id +read home/.sshx
			+read ws/.git/config -create ws/.git -mkdir ws/.GIT -create ws/.mcp.json -write ws/.claude/a +write ws/.gitignore +mkdir ws/new/.git
			-remove ws -move ws +chmod ws +write scratch/a -chmod scratch`},
		"read-only": {policy: policy.Policy{Mode: policy.ReadOnly}, want: "+read ws/a -write ws/a -write /tmp/a +write scratch/a -read home/.aws/config"},
		"a grant lifts one default": {
			policy: policy.Policy{Write: []string{".claude"}, Read: []string{"~/.npmrc", "~"}},
			want:   "+write ws/.claude/a -write ws/.codex/a +read home/.npmrc -write home/.npmrc -read home/.netrc",
		},
		"the deeper rule wins, then deny": {
			policy: policy.Policy{Write: []string{"a/b", "c"}, DenyWrite: []string{"a", "c"}, DenyRead: []string{"d"}, Read: []string{"d/e"}},
			want:   "-write ws/a/x +write ws/a/b/x -write ws/a/B/x -write ws/c/x -read ws/d/x +read ws/d/e/x -write ws/d/e/x",
		},
		"ancestors stay in place": {
			policy: policy.Policy{DenyWrite: []string{"a/b/c"}},
			want:   "-move ws/a -move ws/A/b -create ws/a/b +mkdir ws/a/b +remove ws/a/b +move ws/a/x",
		},
		"a granted file": {
			files: []string{"out: x"}, policy: policy.Policy{Write: []string{"../out"}},
			want: "+write out +create out -move out -write out2",
		},
		"globs": {
			policy: policy.Policy{DenyRead: []string{"**/.env*", "!**/.env.example"}, Write: []string{"$R/logs/*.log", "sub/.env"}},
			want: `-read ws/.env -read ws/a/.ENV.local -read ws/.env/a -write ws/sub/.env +read ws/a/.env.example -read ws/.env.EXAMPLE +read other/.env
				+write logs/a.log -write logs/a.LOG -write logs/a/b.log`,
		},
		"an existing name is no glob": {
			files: []string{"ws/app/[id]/"}, policy: policy.Policy{DenyWrite: []string{"app/[id]"}},
			want: "-write ws/app/[id]/page +write ws/app/i/page",
		},
		"a deny follows its link": {
			files: []string{"ws/link -> real/a"}, policy: policy.Policy{DenyRead: []string{"link"}},
			want: "-read ws/real/a -remove ws/link +read ws/real/b",
		},
		"linked and moved secrets": {
			files: []string{"home/.aws -> ../ws/aws", "home/.ssh/id -> $R/keys/id", "keys/id: x", "home/.bash_history -> /dev/null"},
			env:   []string{"XDG_CONFIG_HOME=$R/config", "KUBECONFIG=$R/k1:$R/k2"},
			want:  "-read ws/aws/a -write ws/aws/a -read keys/id +read keys/other -read config/gh/hosts.yml +read config/other -read k1 -read k2 +read /dev/null",
		},
		"no default hidden paths": {policy: policy.Policy{NoDefaultHidden: true, DenyRead: []string{"~/a"}}, want: "+read home/.ssh/id -read home/a"},
		"protect waived":          {policy: policy.Policy{Waive: []policy.Guarantee{policy.Protect}}, want: "+write ws/.git/config -read home/.ssh/id -write home/a"},
		"a writable part of the home": {
			policy: policy.Policy{Write: []string{"~/.config"}},
			want:   "+write home/.config/a -write home/.config/gh/hosts.yml -write home/.config/sbx/config.toml -move home/.config -write home/.config/.git/config",
		},
		"TMPDIR":             {files: []string{"t/"}, env: []string{"TMPDIR=$R/t"}, policy: policy.Policy{Env: []string{"TMPDIR"}}, want: "+write t/a +write t/.git/config -remove t"},
		"TMPDIR excluded":    {files: []string{"t/"}, env: []string{"TMPDIR=$R/t"}, policy: policy.Policy{ExcludeTmpdir: true}, want: "-write t/a +write scratch/a"},
		"TMPDIR is the home": {env: []string{"TMPDIR=$R/home"}, want: "-write home/a +write scratch/a"},
		"repositories below the top": {
			files: []string{"ws/a/.git/", "ws/b/c/.git/"},
			want:  "-write ws/a/.git/config -move ws/a +write ws/a/x -write ws/b/c/.git/config +write ws/b/c/.git/index",
		},
		"a .git file": {
			files: []string{"ws/.git: gitdir: store/tree\r\n", "ws/store/tree/commondir: ../common\n", "ws/store/common/config: [core]\nhooksPath=h"},
			want:  "-write ws/store/tree/HEAD -write ws/store/common/config -write ws/h/pre-commit +write ws/store/x",
		},
		"hooks and includes": {
			files: []string{
				"ws/.git/config: [includeIf \"onbranch:x\"]\npath = ../inc", "ws/inc: [include]\npath=inc\n[core]\nhooksPath = .husky/_",
				"ws/.git/hooks/pre-push -> ../../scripts/push", "home/.gitconfig: [core]\nhookspath=global",
			},
			want: "-write ws/inc -write ws/.husky/pre-commit -write ws/scripts/push +write ws/scripts/other -write ws/global/a",
		},
		"submodules": {
			files: []string{"ws/.gitmodules: [submodule \"a\"]\npath = lib/a", "ws/.git/modules/x/b/config: [core]\nworktree = ../../../../lib/b"},
			want:  "-create ws/lib/a/.git -create ws/lib/b/.git -move ws/lib +write ws/lib/a/x",
		},
		"an enclosing repository": {files: []string{".git/config: [core]\nhooksPath = ws/hooks"}, want: "-write ws/hooks/a +write ws/a"},
	} {
		t.Run(name, func(t *testing.T) {
			m := policytest.NewMachine(t, c.files...)
			m.Expect(m.Resolve(c.policy, c.env...), c.want)
		})
	}
}

func TestRulesBySystem(t *testing.T) {
	for system, want := range map[string]string{
		"linux":  "-read /dev/sda +write /dev/null -chmod /dev/null -remove /dev/null +read home/Library/Keychains/a",
		"darwin": "-read home/Library/Keychains/a +read home/Library/a",
	} {
		m := policytest.NewMachine(t)
		m.Host.OS, m.Host.Self = system, m.Root+"/ws/bin/sbx"
		m.Expect(m.Resolve(policy.Policy{OpenHome: true}), want+" -write ws/bin/sbx +write ws/bin/other")
	}
}

func TestResolveRefuses(t *testing.T) {
	m := policytest.NewMachine(t, "file: x", "home/.ssh/a/", "other/", "ws/out -> ../other", "ws/hooks -> .git/hooks", "ws/in -> sub")
	for _, c := range []struct {
		workspace string
		policy    policy.Policy
		want      string
	}{
		{workspace: "/absent", want: "does not exist"},
		{workspace: "/file", want: "is not a folder"},
		{workspace: "/home", want: "holds the home folder"},
		{workspace: "/", want: "holds the home folder"},
		{workspace: "/home/.ssh/a", want: "inside the hidden path"},
		{policy: policy.Policy{Write: []string{"out"}}, want: "follows the symlink"},
		{policy: policy.Policy{Write: []string{"hooks"}}, want: "follows the symlink"},
		{policy: policy.Policy{AllowSockets: []string{"out/sock"}}, want: "follows the symlink"},
		{policy: policy.Policy{Write: []string{"/proc/sys"}}, want: "belongs to the kernel"},
		{policy: policy.Policy{DenyRead: []string{"~other/a"}}, want: "cannot expand"},
		{policy: policy.Policy{DenyRead: []string{"[a"}}, want: "malformed"},
		{policy: policy.Policy{DenyRead: []string{"*/../a"}}, want: "malformed"},
		{policy: policy.Policy{Mode: policy.FullAccess}, want: "no rules"},
		{policy: policy.Policy{Mode: "other"}, want: "unknown policy"},
		{policy: policy.Policy{Mode: policy.ReadOnly, Write: []string{"a"}}, want: "read-only cannot write"},
		{policy: policy.Policy{Mode: policy.FullAccess, DenyRead: []string{"a"}}, want: "enforces no deny rule"},
		{policy: policy.Policy{Read: []string{""}}, want: "empty or not UTF-8"},
		{policy: policy.Policy{DenyRead: []string{"a\xff\n"}}, want: "empty or not UTF-8"},
		{policy: policy.Policy{Env: []string{"=a"}}, want: "variable name"},
		{policy: policy.Policy{Waive: []policy.Guarantee{"files"}}, want: "cannot waive"},
		{policy: policy.Policy{AllowSockets: []string{"*.sock"}}, want: "cannot expand the socket"},
		{policy: policy.Policy{AllowSockets: []string{"~other/sock"}}, want: "cannot expand the socket"},
		{policy: policy.Policy{AllowPorts: []uint16{0}}, want: "port 0"},
		{policy: policy.Policy{Limits: policy.Limits{Timeout: -time.Second}}, want: "negative"},
	} {
		if m.Host.Workspace = m.Root + c.workspace; c.workspace == "" {
			m.Host.Workspace += "/ws"
		}
		_, err := m.Try(c.policy)
		policytest.ExpectInvalid(t, err, c.want)
	}
	m.Expect(m.Resolve(policy.Policy{Write: []string{"in"}}), "+write ws/sub/a")
}

func TestOversizedGitConfigIsRefused(t *testing.T) {
	m := policytest.NewMachine(t, "ws/.git/config: "+strings.Repeat("#", resolve.MaxGitFile+1))
	if _, err := m.Try(policy.Policy{}); err == nil || !strings.Contains(err.Error(), "--waive protect") {
		t.Errorf("got %v", err)
	}
	m.Resolve(policy.Policy{Waive: []policy.Guarantee{policy.Protect}})
}

func TestEachWorkspaceHasItsOwnCache(t *testing.T) {
	m := policytest.NewMachine(t, "other/")
	first := m.Resolve(policy.Policy{})
	m.Host.Workspace = m.Root + "/other"
	second := m.Resolve(policy.Policy{})
	m.Expect(second, "+write "+second.Cache+"/a -write "+first.Cache+"/a -write home/.cache/go-build/a")
	if entries, err := os.ReadDir(m.Root + "/home"); err != nil || len(entries) > 0 {
		t.Errorf("Resolve wrote %v (%v)", entries, err)
	}
}
