package policy

import (
	"net/netip"
	"testing"
)

// The outer broker imports what a confined command sends it. No text may make
// a decision panic, and what is taken must survive another hand-over.
func FuzzImport(f *testing.F) {
	text, err := newMachine(f).resolve(Policy{NoDefaultHidden: true, DenyRead: []string{"**/[!a]*.key", "!**/b.key"}}).Export()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text, "/a/b.key")
	// A short text, so that changes to it count.
	short, err := (&Resolved{Rules: []Rule{{Effect: Hidden, Path: "/a", Glob: "*", Except: []Rule{{Effect: Hidden, Path: "/", Glob: "[!"}}}}}).Export()
	if _, importErr := Import(short); err != nil || importErr != nil {
		f.Fatal(err, importErr)
	}
	f.Add(short, "a/b")
	f.Fuzz(func(t *testing.T, text []byte, name string) {
		r, err := Import(text)
		if err != nil {
			return
		}
		again := r
		if text, err := r.Export(); err == nil {
			if again, err = Import(text); err != nil {
				t.Fatal(err)
			}
		}
		for op := range Execute + 1 {
			q := Request{Op: op, Path: "/" + name, Host: "a.test", Addr: netip.IPv6Loopback(), Port: 443, Command: name}
			if r.Decide(q).Allowed != again.Decide(q).Allowed || r.DeniesBeneath(q.Path) != again.DeniesBeneath(q.Path) {
				t.Fatalf("%+v is decided otherwise after a hand-over", q)
			}
		}
	})
}

func TestAGitFolderNeedNotBeText(t *testing.T) {
	text, err := (&Resolved{GitHashes: map[string]int{"/\xff/.git": 20}}).Export()
	if err != nil {
		t.Fatal(err)
	}
	if r, err := Import(text); err != nil || r.GitHashes["/\xff/.git"] != 20 {
		t.Errorf("got %+v, %v", r, err)
	}
}
