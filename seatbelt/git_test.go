package seatbelt

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/resolve"
)

// mac is a home directory on disk, with programs, settings and repositories.
type mac struct{ home string }

// macWorkspaces are a repository, its subdirectory, its submodule, a linked worktree and a plain directory.
var macWorkspaces = []string{"ws", "ws/a", "ws/b", "tree", "a"}

func newMac(t *testing.T) mac {
	t.Helper()
	m := mac{newHost(t).Workspace + "/me"}
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is missing")
	}
	cmd := exec.Command("sh", "-ec", `mkdir "$HOME"; cd; mkdir -p a/bin ws/a; touch k.pem
		printf '[user]\nname=t\nemail=t@a.test\n' >.gitconfig
		git init -q --template= lib; git -C lib commit -q --allow-empty -m a
		git init -q --template= ws; cd ws; git init -q --template= ab
		git -c protocol.file.allow=always submodule -q add ../lib b
		git commit -qm a; git worktree add -q ../tree`)
	cmd.Env = []string{"HOME=" + m.home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return m
}

func (m mac) host(workspace string) resolve.Host {
	return resolve.Host{OS: "darwin", Workspace: m.home + "/" + workspace, Env: []string{"HOME=" + m.home, "PATH=" + m.home + "/a/bin"}, Scratch: scratch}
}

func TestGitCanWork(t *testing.T) {
	mac := newMac(t)
	for workspace, dir := range map[string]string{"ws": "", "ws/a": "", "ws/b": "/modules/b", "tree": "/worktrees/tree"} {
		_, profile := compile(t, policy.Policy{AllowGit: true}, mac.host(workspace), Options{})
		m, dir := load(profile), mac.home+"/ws/.git"+dir
		for _, e := range []event{
			onFile("file-write-create", dir+"/index.lock", file), onFile("file-write-unlink", dir+"/index.lock", file),
			onFile("file-write-create", dir+"/objects/ab", folder), onFile("file-write-create", dir+"/refs/heads/config-fix", file),
			onFile("file-write-create", dir+"/rebase-merge", folder), onFile("file-write-create", dir+"/rebase-merge/done", file),
			onFile("file-write-unlink", dir+"/rebase-merge", folder), onFile("file-write-unlink", dir+"/rebase-apply", folder),
			onFile("file-write-unlink", dir+"/sequencer", folder),
		} {
			if slices.ContainsFunc(readings(), func(how reading) bool { return !m.allows(e, how) }) {
				t.Errorf("in %s, %+v is denied", workspace, e)
			}
		}
	}
}

// Whatever can be put into a directory that can be moved, the policy allows where
// that directory can go. Nor does such a directory hold anything protected.
func TestGitFoldersCarryNothing(t *testing.T) {
	mac := newMac(t)
	git := mac.home + "/ws/.git"
	bases := []string{git, git + "/rebase-merge", git + "/modules", git + "/modules/b", git + "/worktrees/tree", git + "/logs", mac.home + "/ws", mac.home + "/tree", "/tmp", scratch}
	inside := []string{"a", "k.pem", "rebase-merge", "sequencer", "config", "config.worktree", "hooks", "commondir", ".git", "modules"}
	carried := 0
	rapid.Check(t, func(t *rapid.T) {
		p := policy.Policy{
			AllowGit: true, NoDefaultHidden: true,
			Write:     rapid.SampledFrom([][]string{nil, nil, {git}, {git + "/modules/b"}, {"fresh/.git"}}).Draw(t, "write"),
			DenyWrite: rapid.SampledFrom([][]string{nil, nil, {"*.pem"}, {"**/*.pem"}, {git + "/rebase-merge/a"}}).Draw(t, "deny"),
		}
		r, profile := compile(t, p, mac.host(rapid.SampledFrom(macWorkspaces[:4]).Draw(t, "workspace")), Options{})
		m, how := load(profile), rapid.SampledFrom(readings()).Draw(t, "reading")
		places := func(op string) (dirs []string) {
			for _, base := range bases {
				for _, name := range []string{".", "a", "rebase-merge", "modules"} {
					if dir := path.Join(base, name); m.allows(onFile(op, dir, folder), how) {
						dirs = append(dirs, dir)
					}
				}
			}
			return dirs
		}
		sources, targets := places("file-write-unlink"), places("file-write-create")
		for _, kept := range []string{git + "/config", git + "/modules/b/config", git + "/worktrees/tree/commondir", mac.home + "/ws/a/a/.git"} {
			if slices.ContainsFunc(sources, func(from string) bool { return policy.Within(kept, from) }) {
				t.Fatalf("%q can be carried off", kept)
			}
		}
		for range 10 {
			name := drawPath(t, []string{"/a", "/"}, inside, true)
			for _, from := range sources {
				if d := r.Decide(policy.Request{Op: policy.Remove, Path: path.Join(from, name)}); !d.Allowed && d.Rule.Source == policy.FromUser {
					t.Fatalf("moving %q carries off %q (%s)", from, name, d.Why)
				}
				for kind, op := range map[string]policy.Op{file: policy.Create, folder: policy.Mkdir, symlink: policy.Move} {
					if name == "/" || !m.allows(onFile("file-write-create", from+name, kind), how) {
						continue
					}
					for _, to := range targets {
						carried++
						if d := r.Decide(policy.Request{Op: op, Path: to + name}); !d.Allowed {
							t.Fatalf("moving %q to %q brings the %s %q (%s)", from, to, kind, name, d.Why)
						}
					}
				}
			}
		}
	})
	if carried == 0 {
		t.Error("no folder could ever be moved")
	}
}
