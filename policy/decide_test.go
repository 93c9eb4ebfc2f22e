package policy

import (
	"errors"
	"net/netip"
	"path"
	"testing"
	"unicode/utf8"
)

// Each denial names a flag, and that flag must then allow the act.
func TestTheSuggestedFlagWorks(t *testing.T) {
	m := newMachine(t)
	local, remote := netip.IPv6Loopback(), netip.MustParseAddr("192.0.2.1")
	for _, c := range []struct {
		q           Request
		flag, value string
		then        Policy
	}{
		{Request{Op: Read, Path: "$R/home/.ssh/config"}, "--read", "$R/home/.ssh/config", Policy{Read: []string{"$R/home/.ssh/config"}}},
		{Request{Op: Create, Path: "$R/out"}, "--write", "$R/out", Policy{Write: []string{"$R/out"}}},
		{Request{Op: Write, Path: "$R/ws/.mcp.json"}, "--write", "$R/ws/.mcp.json", Policy{Write: []string{"$R/ws/.mcp.json"}}},
		{Request{Op: ConnectTCP, Addr: local, Port: 5432}, "--allow-port", "5432", Policy{AllowPorts: []uint16{5432}}},
		{Request{Op: SendUDP, Addr: local, Port: 53}, "--allow-localhost", "", Policy{AllowLocalhost: true}},
		{Request{Op: SendUDP, Addr: remote, Port: 53}, "--net", "", Policy{Net: true}},
		{Request{Op: ConnectUnix, Path: "@bus"}, "--allow-socket", "@bus", Policy{AllowSockets: []string{"@bus"}}},
	} {
		c.q.Path = m.expand(c.q.Path)
		if d := m.resolve(Policy{}).Decide(c.q); d.Allowed || d.Flag != c.flag || d.Value != m.expand(c.value) {
			t.Errorf("%s %s: got %+v", c.q.Verb(), c.q.Target(), d)
		}
		if d := m.resolve(c.then).Decide(c.q); !d.Allowed {
			t.Errorf("%s %s with %s: %s", c.q.Verb(), c.q.Target(), c.flag, d.Why)
		}
	}
}

func TestNetworkGrantsAreNarrow(t *testing.T) {
	m := newMachine(t)
	to := func(op Op, addr string) Request { return Request{Op: op, Addr: netip.MustParseAddr(addr), Port: 80} }
	port, sockets := Policy{AllowPorts: []uint16{80}}, Policy{AllowSockets: []string{"/nowhere/a"}}
	for _, c := range []struct {
		p    Policy
		q    Request
		want bool
	}{
		{port, to(ConnectTCP, "::ffff:127.0.0.1"), true},
		{port, to(SendUDP, "127.0.0.1"), false},
		{port, to(ConnectTCP, "192.0.2.1"), false},
		{Policy{AllowLocalhost: true}, to(ConnectTCP, "192.0.2.1"), false},
		{Policy{Net: true}, to(ConnectTCP, "192.0.2.1"), true},
		{Policy{Net: true, AllowHosts: []string{"a.example"}}, to(ConnectTCP, "192.0.2.1"), false},
		{Policy{Net: true}, Request{Op: ConnectUnix, Path: "/nowhere/a"}, false},
		{sockets, Request{Op: ConnectUnix, Path: "/nowhere/a/b"}, true},
		{sockets, Request{Op: ConnectUnix, Path: "/nowhere/ab"}, false},
		{Policy{}, Request{Op: ConnectTCP, Addr: netip.IPv6Loopback(), Port: 80, Own: true}, true},
	} {
		if d := m.resolve(c.p).Decide(c.q); d.Allowed != c.want {
			t.Errorf("%+v under %+v: got %+v", c.q, c.p, d)
		}
	}
}

func TestWhatLiesBeneath(t *testing.T) {
	m := newMachine(t)
	r := m.resolve(Policy{DenyWrite: []string{"a/b", "g/*.sh"}})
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
	m := newMachine(f)
	base := Policy{NoDefaultHidden: true}
	before := m.resolve(base)
	f.Fuzz(func(t *testing.T, glob, name string) {
		if len(glob) > 40 || !utf8.ValidString(name) {
			return
		}
		p := base
		p.DenyRead = []string{glob}
		r, err := m.try(p)
		if errors.Is(err, ErrInvalid) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		name = path.Clean("/" + name)
		allows := func(r *Resolved, op Op, name string) bool {
			return r.Decide(Request{Op: op, Path: path.Clean(r.Workspace + name)}).Allowed
		}
		if allows(r, Write, name) && (!allows(before, Write, name) || !allows(r, Read, name)) {
			t.Errorf("%q makes %q writable", glob, name)
		}
		if !allows(r, Read, name) && (allows(r, Read, name+"/x") || allows(r, Read, Fold(name))) {
			t.Errorf("%q hides %q, but not all of it", glob, name)
		}
	})
}
