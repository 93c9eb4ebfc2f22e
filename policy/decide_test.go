package policy_test

import (
	"errors"
	"net/netip"
	"path"
	"testing"
	"unicode/utf8"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/internal/policytest"
)

// Each denial names a flag, and that flag must then allow the act.
func TestTheSuggestedFlagWorks(t *testing.T) {
	m := policytest.NewMachine(t)
	local, remote := netip.IPv6Loopback(), netip.MustParseAddr("192.0.2.1")
	for _, c := range []struct {
		q     policy.Request
		flag  policy.Flag
		value string
		then  policy.Policy
	}{
		{policy.Request{Op: policy.Read, Path: "$R/home/.ssh/config"}, "--read", "$R/home/.ssh/config", policy.Policy{Read: []string{"$R/home/.ssh/config"}}},
		{policy.Request{Op: policy.Create, Path: "$R/out"}, "--write", "$R/out", policy.Policy{Write: []string{"$R/out"}}},
		{policy.Request{Op: policy.Write, Path: "$R/ws/.mcp.json"}, "--write", "$R/ws/.mcp.json", policy.Policy{Write: []string{"$R/ws/.mcp.json"}}},
		{policy.Request{Op: policy.ConnectTCP, Addr: local, Port: 5432}, "--allow-port", "5432", policy.Policy{AllowPorts: []uint16{5432}}},
		{policy.Request{Op: policy.SendUDP, Addr: local, Port: 53}, "--allow-localhost", "", policy.Policy{AllowLocalhost: true}},
		{policy.Request{Op: policy.SendUDP, Addr: remote, Port: 53}, "--net", "", policy.Policy{Net: true}},
		{policy.Request{Op: policy.ConnectUnix, Path: "@bus"}, "--allow-socket", "@bus", policy.Policy{AllowSockets: []string{"@bus"}}},
	} {
		c.q.Path = m.Expand(c.q.Path)
		if d := m.Resolve(policy.Policy{}).Decide(c.q); d.Allowed || d.Flag != c.flag || d.Value != m.Expand(c.value) {
			t.Errorf("%s %s: got %+v", c.q.Verb(), c.q.Target(), d)
		}
		if d := m.Resolve(c.then).Decide(c.q); !d.Allowed {
			t.Errorf("%s %s with %s: %s", c.q.Verb(), c.q.Target(), c.flag, d.Why)
		}
	}
}

func TestNetworkGrantsAreNarrow(t *testing.T) {
	m := policytest.NewMachine(t)
	to := func(op policy.Op, addr string) policy.Request {
		return policy.Request{Op: op, Addr: netip.MustParseAddr(addr), Port: 80}
	}
	port, sockets := policy.Policy{AllowPorts: []uint16{80}}, policy.Policy{AllowSockets: []string{"/nowhere/a"}}
	for _, c := range []struct {
		p    policy.Policy
		q    policy.Request
		want bool
	}{
		{port, to(policy.ConnectTCP, "::ffff:127.0.0.1"), true},
		{port, to(policy.SendUDP, "127.0.0.1"), false},
		{port, to(policy.ConnectTCP, "192.0.2.1"), false},
		{policy.Policy{AllowLocalhost: true}, to(policy.ConnectTCP, "192.0.2.1"), false},
		{policy.Policy{Net: true}, to(policy.ConnectTCP, "192.0.2.1"), true},
		{policy.Policy{Net: true, AllowHosts: []string{"a.example"}}, to(policy.ConnectTCP, "192.0.2.1"), false},
		{policy.Policy{Net: true}, policy.Request{Op: policy.ConnectUnix, Path: "/nowhere/a"}, false},
		{sockets, policy.Request{Op: policy.ConnectUnix, Path: "/nowhere/a/b"}, true},
		{sockets, policy.Request{Op: policy.ConnectUnix, Path: "/nowhere/ab"}, false},
		{policy.Policy{}, policy.Request{Op: policy.ConnectTCP, Addr: netip.IPv6Loopback(), Port: 80, Own: true}, true},
	} {
		if d := m.Resolve(c.p).Decide(c.q); d.Allowed != c.want {
			t.Errorf("%+v under %+v: got %+v", c.q, c.p, d)
		}
	}
}

func TestWhatLiesBeneath(t *testing.T) {
	m := policytest.NewMachine(t)
	r := m.Resolve(policy.Policy{DenyWrite: []string{"a/b", "g/*.sh"}})
	for dir, want := range map[string][2]bool{"": {true, true}, "/A": {true, false}, "/ab": {}, "/g/x": {true, true}} {
		if got := [2]bool{r.DeniesBeneath(r.Workspace + dir), r.GlobBeneath(r.Workspace + dir)}; got != want {
			t.Errorf("%q: got %v, want %v", dir, got, want)
		}
	}
}

// FuzzGlob holds that a deny is refused or else only takes access away, covers
// all beneath what it hides, and ignores case.
func FuzzGlob(f *testing.F) {
	f.Add("**/*.{pem,key}", "a/b.KEY")
	f.Add("[!a]?", "bé")
	f.Add("{a,[", "a")
	f.Add(`\**/`, "*x")
	f.Add("../*", ".git/config")
	m := policytest.NewMachine(f)
	base := policy.Policy{NoDefaultHidden: true}
	before := m.Resolve(base)
	f.Fuzz(func(t *testing.T, glob, name string) {
		if len(glob) > 40 || !utf8.ValidString(name) {
			return
		}
		p := base
		p.DenyRead = []string{glob}
		r, err := m.Try(p)
		if errors.Is(err, policy.ErrInvalid) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		name = path.Clean("/" + name)
		allows := func(r *policy.Resolved, op policy.Op, name string) bool {
			return r.Decide(policy.Request{Op: op, Path: path.Clean(r.Workspace + name)}).Allowed
		}
		if allows(r, policy.Write, name) && (!allows(before, policy.Write, name) || !allows(r, policy.Read, name)) {
			t.Errorf("%q makes %q writable", glob, name)
		}
		if !allows(r, policy.Read, name) && (allows(r, policy.Read, name+"/x") || allows(r, policy.Read, policy.Fold(name))) {
			t.Errorf("%q hides %q, but not all of it", glob, name)
		}
	})
}
