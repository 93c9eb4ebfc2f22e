package seatbelt

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/resolve"
)

func TestMain(m *testing.M) {
	// Defaults only: -rapid.seed and -rapid.checks on the command line win.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Nothing is ever made under these two.
const (
	home    = "/nowhere/me"
	scratch = "/nowhere/scratch"
)

const (
	file    = "REGULAR-FILE"
	folder  = "DIRECTORY"
	symlink = "SYMLINK"
	socket  = "SOCKET"
	device  = "CHARACTER-DEVICE"
)

func newHost(t *testing.T) resolve.Host {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("policies are resolved against POSIX paths")
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return resolve.Host{OS: "darwin", Workspace: dir, Env: []string{"HOME=" + home}, Scratch: scratch}
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func compile(t failer, p policy.Policy, h resolve.Host, o Options) (*policy.Resolved, Profile) {
	t.Helper()
	r, err := resolve.Resolve(p, h)
	if err != nil {
		t.Fatalf("%v", err)
	}
	profile, err := Compile(r, o)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return r, profile
}

// Few names, so that rules and paths often meet. Grants are spelled in lower
// case, which stands for the spelling on disk.
var (
	names     = []string{"a", "b", "ab", "k.pem", ".git", ".ssh", "é", `q") (x`, "a+b", "config", "rebase-merge", "modules"}
	respelled = map[string]string{"a": "A", "ab": "aB", "k.pem": "\u212a.PEM", ".git": ".GIT", ".ssh": ".\u017fsh", "é": "É"}
	wildcards = []string{"*", "**", "*.pem", "a*", "{a,b}", "{a/b,.git}", "?", "[a-b]", "[!a]*"}
)

func drawPath(t *rapid.T, bases, from []string, respell bool) string {
	p := rapid.SampledFrom(bases).Draw(t, "base")
	for _, name := range rapid.SliceOfN(rapid.SampledFrom(from), 0, 3).Draw(t, "names") {
		if other, ok := respelled[name]; ok && respell && rapid.Bool().Draw(t, "respell") {
			name = other
		}
		p = path.Join(p, name)
	}
	return p
}

func drawFilePolicy(t *rapid.T, workspace, home string) policy.Policy {
	bases := []string{workspace, workspace, workspace + "/a", workspace + "/.git", home, "/nowhere"}
	list := func(label string, deny bool) (texts []string) {
		for range rapid.IntRange(0, 3).Draw(t, label) {
			from := names
			if rapid.IntRange(0, 2).Draw(t, "glob") == 2 {
				from = slices.Concat(wildcards, names[:3])
			}
			except := deny && rapid.IntRange(0, 4).Draw(t, "except") == 4
			text := drawPath(t, bases, from, deny && !except)
			if except {
				text = "!" + text
			}
			texts = append(texts, text)
		}
		return texts
	}
	p := policy.Policy{
		Read: list("read", false), DenyRead: list("deny-read", true), DenyWrite: list("deny-write", true),
		NoDefaultHidden: rapid.IntRange(0, 3).Draw(t, "defaults") < 3,
		ExcludeSlashTmp: rapid.Bool().Draw(t, "no /tmp"),
		AllowGit:        rapid.Bool().Draw(t, "allow-git"),
		HideHome:        rapid.IntRange(0, 2).Draw(t, "hide-home") == 2,
	}
	if rapid.Bool().Draw(t, "socket") {
		p.AllowSockets = []string{drawPath(t, bases, names, false)}
	}
	if rapid.IntRange(0, 3).Draw(t, "bookkeeping") == 3 {
		p.Bookkeeping = []string{home + "/k.pem"}
	}
	if rapid.IntRange(0, 3).Draw(t, "waive") == 3 {
		p.Waive = []policy.Guarantee{policy.Protect}
	}
	if rapid.IntRange(0, 5).Draw(t, "read-only") == 5 {
		p.Mode = policy.ReadOnly
	} else {
		p.Write = list("write", false)
	}
	return p
}

// acts pairs each question of the kernel with the most that it could be part
// of: a new directory may be one that a rename brings.
var acts = []struct {
	op, kind string
	is       policy.Op
}{
	{"file-read-data", file, policy.Read},
	{"file-read-xattr", file, policy.Read},
	{"file-clone", file, policy.Read},
	{"process-exec", file, policy.Read},
	{"file-write-data", file, policy.Write},
	{"file-write-mode", folder, policy.SetMetadata},
	{"file-write-xattr", file, policy.SetMetadata},
	{"file-write-create", file, policy.Create},
	{"file-write-unlink", file, policy.Remove},
	{"file-write-create", folder, policy.Move},
	{"file-write-unlink", folder, policy.Move},
	{"file-write-create", symlink, policy.Move},
	{"file-write-unlink", symlink, policy.Move},
	{"file-link", file, policy.Move},
}

// onDisk undoes respelled.
func onDisk(p string) string {
	parts := strings.Split(p, "/")
	for name, other := range respelled {
		for i := range parts {
			if parts[i] == other {
				parts[i] = name
			}
		}
	}
	return strings.Join(parts, "/")
}

// TestFilesMatchThePolicy holds that a profile never allows what the policy
// denies, and denies what it allows only as docs/platforms.md says.
func TestFilesMatchThePolicy(t *testing.T) {
	mac := newMac(t)
	verdicts, sources := map[string]int{}, map[policy.Source]bool{}
	check := func(t *rapid.T) {
		host := mac.host(rapid.SampledFrom(macWorkspaces).Draw(t, "workspace"))
		p := drawFilePolicy(t, host.Workspace, mac.home)
		r, err := resolve.Resolve(p, host)
		if errors.Is(err, policy.ErrInvalid) {
			return // the workspace is hidden
		}
		_, profile := compile(t, p, host, Options{})
		m := load(profile)
		bases := []string{host.Workspace, mac.home, mac.home + "/ws/.git", mac.home + "/ws/.git/modules/b", "/tmp", scratch}
		bases = append(bases, each(r.Sockets, path.Dir)...)
		var coarse, negated, loose, deep bool
		for _, rule := range r.Rules {
			if rule.Source != policy.FromDefault || !rule.Effect.Denies() {
				bases = append(bases, rule.Path, path.Dir(rule.Path))
			}
			for _, g := range append([]policy.Rule{rule}, rule.Except...) {
				coarse = coarse || strings.ContainsAny(g.Glob, "?[")
				loose = loose || strings.Contains(g.Glob, "*/**") // the directory before the **
			}
			negated = negated || rule.Effect.Denies() && strings.Contains(rule.Glob, "[!a]")
			deep = deep || rule.Effect.Denies() && strings.Contains(rule.Glob, "/")
		}
		for range 25 {
			at := drawPath(t, bases, names, true)
			how := rapid.SampledFrom(readings()).Draw(t, "reading")
			decide := func(op policy.Op, p string) policy.Decision {
				if how.ignoreCase {
					p = onDisk(p)
				}
				return r.Decide(policy.Request{Op: op, Path: p})
			}
			for _, act := range acts {
				got, want := m.allows(onFile(act.op, at, act.kind), how), decide(act.is, at)
				if want.Rule != nil && want.Rule.Source == policy.FromGit && act.kind == folder && act.is == policy.Move {
					// Git needs mkdir and rmdir, so renames are held by TestGitFoldersCarryNothing.
					want = decide(policy.Mkdir, at)
				}
				if got && want.Rule != nil {
					sources[want.Rule.Source] = true
				}
				verdicts[fmt.Sprint(act.op, " ", act.kind, " ", got)]++
				movesFolder := act.op == "file-write-unlink" && act.kind == folder
				stricter := loose || coarse && strings.ContainsFunc(at, func(r rune) bool { return r > '~' || r == 'A' }) ||
					negated && how.ignoreCase && strings.Contains(at, "/a") || // [!a] denies A
					act.is >= policy.Mkdir && (!decide(policy.Move, at).Allowed || !decide(policy.Move, onDisk(at)).Allowed) ||
					act.is != policy.Read && at != onDisk(at) && limited(decide(act.is, onDisk(at))) ||
					deep && act.is > policy.Mkdir && strings.Contains(at, "/rebase-merge") ||
					movesFolder && deep
				if got != want.Allowed && (got || !stricter) {
					t.Fatalf("%s of %s %q: the profile says %v, the policy %v (%s)\n%+v\n%+v", act.op, act.kind, at, got, want.Allowed, want.Why, how, p)
				}
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 3 {
			check(t)
		}
	})
	if !t.Failed() && (len(verdicts) != 2*len(acts) || len(sources) != int(policy.FromGit)+1) {
		t.Errorf("some act was never allowed or never denied, or some source never granted: %v, %v", verdicts, sources)
	}
}

// limited reports a grant whose limits hold, like a deny, for every spelling.
func limited(d policy.Decision) bool {
	return d.Rule != nil && (d.Rule.Source == policy.FromGit || d.Rule.Source == policy.FromDevices)
}

// A directory that is moved takes all that it holds along.
func TestMovesMatchThePolicy(t *testing.T) {
	host := newHost(t)
	below := []string{"a", "b", "a/a", "a/b", "b/a", "b/b", "a/b/a", "b/a/b"}
	moves := 0
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.SampledFrom([]string{"*", "a", "**", "b", "{a,b/a}"}), 1, 3).Draw(t, "deny")
		p := policy.Policy{NoDefaultHidden: true, DenyWrite: []string{"sub/" + path.Join(parts...)}}
		if rapid.Bool().Draw(t, "hide") {
			p.DenyRead, p.DenyWrite = p.DenyWrite, nil
		}
		if rapid.Bool().Draw(t, "waive") {
			p.Waive = []policy.Guarantee{policy.Protect}
		}
		r, profile := compile(t, p, host, Options{})
		m, how := load(profile), rapid.SampledFrom(readings()).Draw(t, "reading")
		var from, to []string
		for _, name := range append([]string{".", "../other"}, below...) {
			dir := path.Join(host.Workspace, "sub", name)
			if m.allows(onFile("file-write-unlink", dir, folder), how) {
				from = append(from, dir)
			}
			if m.allows(onFile("file-write-create", dir, folder), how) {
				to = append(to, dir)
			}
		}
		moves += len(from) * len(to)
		op, ends := policy.Write, slices.Concat(from, to)
		if p.Waives(policy.Protect) || len(from) == 0 {
			op, ends = policy.Read, from
		}
		for _, dir := range ends {
			for _, name := range below {
				if d := r.Decide(policy.Request{Op: op, Path: dir + "/" + name}); !d.Allowed {
					t.Fatalf("a move from or to %q carries %q (%s)", dir, name, d.Why)
				}
			}
		}
	})
	if moves == 0 {
		t.Error("no folder could ever be moved")
	}
}

func TestNetworkMatchesThePolicy(t *testing.T) {
	host := newHost(t)
	const proxy = 3128
	ports := rapid.SampledFrom([]uint16{53, 80, 443, proxy, 5432, 8080})
	rapid.Check(t, func(t *rapid.T) {
		p := policy.Policy{
			Mode:            rapid.SampledFrom([]policy.Mode{policy.ReadOnly, policy.WorkspaceWrite}).Draw(t, "mode"),
			NoDefaultHidden: true,
			Net:             rapid.Bool().Draw(t, "net"),
			AllowLocalhost:  rapid.Bool().Draw(t, "localhost"),
			AllowPorts:      rapid.SliceOfN(ports, 0, 2).Draw(t, "ports"),
			AllowSockets:    rapid.SliceOfN(rapid.SampledFrom([]string{"/nowhere/a", "/nowhere/b/a", "@a"}), 0, 2).Draw(t, "sockets"),
		}
		var o Options
		if rapid.Bool().Draw(t, "allowlist") {
			p.AllowHosts, o.ProxyPort = []string{"a.example"}, proxy
		}
		r, profile := compile(t, p, host, o)
		m := load(profile)
		for range 30 {
			how := rapid.SampledFrom(readings()).Draw(t, "reading")
			expect := func(e event, want bool) {
				if got := m.allows(e, how); got != want {
					t.Fatalf("%+v: the profile says %v\n%+v\n%+v", e, got, how, p)
				}
			}
			// No packet is sent: these are questions to the model.
			where, proto := rapid.SampledFrom([]string{"localhost", "other"}).Draw(t, "where"), rapid.SampledFrom([]string{"tcp", "udp"}).Draw(t, "proto")
			q := policy.Request{Op: policy.ConnectTCP, Addr: netip.IPv6Loopback(), Port: ports.Draw(t, "port")}
			if proto == "udp" {
				q.Op = policy.SendUDP
			}
			if where == "other" {
				q.Addr = netip.MustParseAddr("192.0.2.1")
			}
			address, open := fmt.Sprint(where, ":", q.Port), r.Decide(q).Allowed
			isProxy := proto == "tcp" && where == "localhost" && q.Port == o.ProxyPort
			expect(event{op: "network-outbound", proto: proto, local: "localhost:50000", remote: address}, open || isProxy)
			expect(event{op: "network-bind", proto: proto, local: address}, open)
			expect(event{op: "network-inbound", proto: proto, local: address}, open)

			at := drawPath(t, []string{"/nowhere", scratch, host.Workspace}, names[:3], false)
			own := path.Dir(at) == scratch || p.Mode == policy.ReadOnly && policy.Within(at, scratch)
			open = r.Decide(policy.Request{Op: policy.ConnectUnix, Path: at, Own: own}).Allowed
			expect(onFile("network-outbound", at, socket), open)
			expect(onFile("network-bind", at, socket), open)
			if !open {
				expect(onFile("file-write-unlink", at, socket), false)
				expect(onFile("file-link", at, socket), false)
			}

			expect(onFile("network-outbound", "/var/run/mDNSResponder", socket), r.OpenNetwork())
			expect(about("mach-lookup", "global-name", "com.apple.dnssd.service"), r.OpenNetwork())
			expect(about("mach-lookup", "global-name", "com.apple.trustd.agent"), p.Net || o.ProxyPort != 0)
		}
	})
}

func about(op, fact, value string) event {
	return event{op: op, facts: map[string]string{fact: value}}
}
