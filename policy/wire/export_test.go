package wire_test

import (
	"net/netip"
	"testing"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/internal/policytest"
	"github.com/sbx/sbx/policy/wire"
)

// The outer broker imports what a confined command sends it. No text may make
// a decision panic, and what is taken must survive another hand-over.
func FuzzImport(f *testing.F) {
	text, err := wire.Export(policytest.NewMachine(f).Resolve(policy.Policy{NoDefaultHidden: true, DenyRead: []string{"**/[!a]*.key", "!**/b.key"}}))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text, "/a/b.key")
	// A short text, so that changes to it count.
	short, err := wire.Export(&policy.Resolved{Rules: []policy.Rule{{Effect: policy.Hidden, Path: "/a", Glob: "*", Except: []policy.Rule{{Effect: policy.Hidden, Path: "/", Glob: "[!"}}}}})
	if _, importErr := wire.Import(short); err != nil || importErr != nil {
		f.Fatal(err, importErr)
	}
	f.Add(short, "a/b")
	f.Fuzz(func(t *testing.T, text []byte, name string) {
		r, err := wire.Import(text)
		if err != nil {
			return
		}
		again := r
		if text, err := wire.Export(r); err == nil {
			if again, err = wire.Import(text); err != nil {
				t.Fatal(err)
			}
		}
		for op := range policy.Execute + 1 {
			q := policy.Request{Op: op, Path: "/" + name, Host: "a.test", Addr: netip.IPv6Loopback(), Port: 443, Command: name}
			if r.Decide(q).Allowed != again.Decide(q).Allowed || r.DeniesBeneath(q.Path) != again.DeniesBeneath(q.Path) {
				t.Fatalf("%+v is decided otherwise after a hand-over", q)
			}
		}
	})
}

func TestAGitFolderNeedNotBeText(t *testing.T) {
	text, err := wire.Export(&policy.Resolved{GitHashes: map[string]int{"/\xff/.git": 20}})
	if err != nil {
		t.Fatal(err)
	}
	if r, err := wire.Import(text); err != nil || r.GitHashes["/\xff/.git"] != 20 {
		t.Errorf("got %+v, %v", r, err)
	}
}
