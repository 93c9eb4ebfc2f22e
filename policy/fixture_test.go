package policy

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// machine is a fake home and a workspace. In its texts, $R is the folder that holds both.
type machine struct {
	t    testing.TB
	root string
	host Host
}

// newMachine makes the entries: "dir/", "link -> target" or "file: text".
func newMachine(t testing.TB, entries ...string) *machine {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("policies are resolved against POSIX paths")
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	m := &machine{t, root, Host{Workspace: root + "/ws", Env: []string{"HOME=" + root + "/home"}, Scratch: root + "/scratch"}}
	for _, entry := range append([]string{"ws/", "home/"}, entries...) {
		name, text, isFile := strings.Cut(m.expand(entry), ": ")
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

func (m *machine) expand(text string) string { return strings.ReplaceAll(text, "$R", m.root) }

func (m *machine) expandAll(texts []string) (all []string) {
	for _, text := range texts {
		all = append(all, m.expand(text))
	}
	return all
}

// try resolves p with /tmp closed, since the machine itself may lie there.
func (m *machine) try(p Policy, env ...string) (*Resolved, error) {
	p.ExcludeSlashTmp = true
	p.Write, p.Read, p.DenyWrite, p.DenyRead = m.expandAll(p.Write), m.expandAll(p.Read), m.expandAll(p.DenyWrite), m.expandAll(p.DenyRead)
	host := m.host
	host.Env = append(m.expandAll(host.Env), m.expandAll(env)...)
	return Resolve(p, host)
}

func (m *machine) resolve(p Policy, env ...string) *Resolved {
	m.t.Helper()
	r, err := m.try(p, env...)
	if err != nil {
		m.t.Fatal(err)
	}
	return r
}

// expect checks verdicts such as "+read ws/a -move home".
func (m *machine) expect(r *Resolved, verdicts string) {
	m.t.Helper()
	ops := map[string]Op{"read": Read, "write": Write, "chmod": SetMetadata, "mkdir": Mkdir, "remove": Remove, "create": Create, "move": Move}
	for words := strings.Fields(verdicts); len(words) > 0; words = words[2:] {
		op, ok := ops[words[0][1:]]
		if !ok {
			m.t.Fatalf("unknown act %q", words[0])
		}
		p := words[1]
		if p[0] != '/' {
			p = m.root + "/" + p
		}
		if d := r.Decide(Request{Op: op, Path: p}); d.Allowed != (words[0][0] == '+') {
			m.t.Errorf("%s %s: allowed is %v (%s)", words[0], words[1], d.Allowed, d.Why)
		}
	}
}

func expectInvalid(t testing.TB, err error, want string) {
	t.Helper()
	if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want a one-line refusal with %q", err, want)
	}
}
