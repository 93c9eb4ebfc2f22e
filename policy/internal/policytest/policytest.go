// Package policytest resolves policies against a fake machine, for tests.
package policytest

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/resolve"
	"github.com/sbx/sbx/policy/toolchain"
)

// Machine is a fake home and a workspace. In its texts, $R is the directory that holds both.
type Machine struct {
	t    testing.TB
	Root string
	Host resolve.Host
}

// NewMachine makes the entries: "dir/", "link -> target" or "file: text".
func NewMachine(t testing.TB, entries ...string) *Machine {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("policies are resolved against POSIX paths")
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	m := &Machine{t, root, resolve.Host{Toolchains: toolchain.Installed, Workspace: root + "/ws", Env: []string{"HOME=" + root + "/home"}, Scratch: root + "/scratch"}}
	for _, entry := range append([]string{"ws/", "home/"}, entries...) {
		name, text, isFile := strings.Cut(m.Expand(entry), ": ")
		name, target, isLink := strings.Cut(name, " -> ")
		name = root + "/" + name
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		if isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else if isFile {
			err = errors.Join(err, os.WriteFile(name, []byte(text), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func (m *Machine) Expand(text string) string { return strings.ReplaceAll(text, "$R", m.Root) }

func (m *Machine) ExpandAll(texts []string) (all []string) {
	for _, text := range texts {
		all = append(all, m.Expand(text))
	}
	return all
}

// Try resolves p with /tmp closed, since the machine itself may lie there.
func (m *Machine) Try(p policy.Policy, env ...string) (*policy.Resolved, error) {
	p.ExcludeSlashTmp = true
	p.Write, p.Read, p.DenyWrite, p.DenyRead = m.ExpandAll(p.Write), m.ExpandAll(p.Read), m.ExpandAll(p.DenyWrite), m.ExpandAll(p.DenyRead)
	return resolve.Resolve(p, m.hostWith(env))
}

func (m *Machine) hostWith(env []string) resolve.Host {
	host := m.Host
	host.Env = append(m.ExpandAll(host.Env), m.ExpandAll(env)...)
	return host
}

// CommandEnv is what the command gets under r, which was resolved with env.
func (m *Machine) CommandEnv(r *policy.Resolved, env ...string) hostenv.Env {
	host := m.hostWith(env)
	return toolchain.Plan(r, host, environ.ForCommand(r, host.Env)).Env()
}

func (m *Machine) Resolve(p policy.Policy, env ...string) *policy.Resolved {
	m.t.Helper()
	r, err := m.Try(p, env...)
	if err != nil {
		m.t.Fatal(err)
	}
	return r
}

// Expect checks verdicts such as "+read ws/a -move home".
func (m *Machine) Expect(r *policy.Resolved, verdicts string) {
	m.t.Helper()
	ops := map[string]policy.Op{"read": policy.Read, "write": policy.Write, "chmod": policy.SetMetadata, "mkdir": policy.Mkdir, "remove": policy.Remove, "create": policy.Create, "move": policy.Move}
	for words := strings.Fields(verdicts); len(words) > 0; words = words[2:] {
		op, ok := ops[words[0][1:]]
		if !ok {
			m.t.Fatalf("unknown act %q", words[0])
		}
		p := words[1]
		if p[0] != '/' {
			p = m.Root + "/" + p
		}
		q := policy.Request{Op: op, Path: p}
		if op == policy.Create {
			q.Via = policy.Rename // the way by which any file can arrive
		}
		if d := r.Decide(q); d.Allowed != (words[0][0] == '+') {
			m.t.Errorf("%s %s: allowed is %v (%s)", words[0], words[1], d.Allowed, d.Why)
		}
	}
}

func ExpectInvalid(t testing.TB, err error, want string) {
	t.Helper()
	if !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want a one-line refusal with %q", err, want)
	}
}
