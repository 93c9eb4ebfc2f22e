package seatbelt

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/resolve"
)

func TestArgs(t *testing.T) {
	got := Profile{"(version 1)", []Param{{"PATH_0", "/a=b c"}}}.Args("-p", []string{"", "--"})
	if want := []string{"-p", "(version 1)", "-DPATH_0=/a=b c", "--", "-p", "", "--"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryReadingAgrees(t *testing.T) {
	host := newHost(t)
	ws := host.Workspace
	ownTerminal := onFile("file-write-data", "/dev/ttys009", device)
	ownTerminal.facts["extension"] = "com.apple.sandbox.pty"
	typing := onFile("file-ioctl", "/dev/ttys003", device)
	typing.facts["ioctl-command"] = "2147578994"
	preferences := about("mach-lookup", "global-name", "com.apple.cfprefsd.agent")
	rmdir := func(p string) event { return onFile("file-write-unlink", p, folder) }
	read := func(p string) event { return onFile("file-read-data", p, file) }
	write := func(p string) event { return onFile("file-write-data", p, file) }

	for name, c := range map[string]struct {
		policy.Policy
		allowed, denied []event
	}{
		"processes": {
			Policy: policy.Policy{OpenHome: true},
			allowed: []event{
				{op: "process-fork"}, about("signal", "target", "same-sandbox"), about("process-info-pidinfo", "target", "same-sandbox"),
				about("sysctl-read", "sysctl-name", "hw.ncpu"), preferences,
			},
			denied: []event{
				about("signal", "target", "others"), about("process-info-pidinfo", "target", "others"), {op: "process-info-listpids"},
				about("sysctl-read", "sysctl-name", "kern.procargs2"), about("sysctl-read", "sysctl-name", "kern.proc.all"),
				about("mach-lookup", "global-name", "com.apple.SecurityServer"), about("mach-lookup", "xpc-service-name", "a.b"),
				about("system-fcntl", "fcntl-command", "80"), about("system-fcntl", "fcntl-command", "110"),
				{op: "lsopen"}, {op: "appleevent-send"}, {op: "job-creation"}, {op: "user-preference-write"},
			},
		},
		"devices": {
			Policy:  policy.Policy{Write: []string{"/dev/cu.sbx"}, DenyRead: []string{"/dev/zero"}},
			allowed: []event{write("/dev/null"), write("/dev/fd/63"), write("/dev/ttys003"), ownTerminal, onFile("file-ioctl", "/dev/ttys003", device), read("/dev/cu.sbx"), onFile("file-ioctl", "/dev/cu.sbx", device)},
			denied:  []event{read("/dev/disk0"), read("/dev/ttys009"), write("/dev/ttys009"), typing, read("/dev/zero"), write("/dev/zero"), onFile("file-write-mode", "/dev/null", device)},
		},
		"defaults": {
			allowed: []event{onFile("file-read-data", home+"/.ssh", folder), onFile("file-read-metadata", home+"/.ssh/id", file), write(ws + "/a"), rmdir(ws + "/a"), write("/tmp/a")},
			denied: []event{
				read(home + "/.ssh/id"), read("/etc/master.passwd"), read(dataVolume + "/Users/me/.ssh/id"), write(ws + "/.GIT/config"), write(ws + "/.mcp.jſon"), rmdir(ws),
				onFile("file-write-setugid", ws+"/a", file), onFile("file-clone", home, folder), onFile("file-link", "/usr/bin/true", file),
			},
		},
		"read-only": {
			Policy:  policy.Policy{Mode: policy.ReadOnly},
			allowed: []event{write(scratch + "/a"), write("/tmp/sh-thd-17"), onFile("file-write-create", "/tmp/sh-thd-17", file)},
			denied:  []event{write(ws + "/a"), write("/tmp/a"), write("/tmp/sh-thd-17/a"), onFile("file-write-create", "/tmp/sh-thd-17", symlink)},
		},
		"a deny closes here-documents": {
			Policy: policy.Policy{Mode: policy.ReadOnly, DenyWrite: []string{"/tmp"}},
			denied: []event{write("/tmp/sh-thd-17")},
		},
		"either normal form": {
			Policy:  policy.Policy{OpenHome: true, DenyRead: []string{"caf\u00e9", "the\u0301", "秘密"}},
			allowed: []event{read(ws + "/cafe"), read(ws + "/公開")},
			denied:  []event{read(ws + "/cafe\u0301"), read(ws + "/TH\u00c9"), read(ws + "/秘密"), preferences},
		},
		"a flat glob leaves folders alone": {
			Policy:  policy.Policy{DenyRead: []string{"*.pem"}},
			allowed: []event{rmdir(ws + "/a")},
		},
		"a deep glob keeps folders in place": {
			Policy:  policy.Policy{DenyWrite: []string{"**/*.sh"}},
			allowed: []event{onFile("file-write-create", ws+"/a", folder), onFile("file-write-unlink", ws+"/a", file)},
			denied:  []event{rmdir(ws + "/a"), rmdir("/tmp/a")},
		},
		"waiving protect frees those that hide nothing": {
			Policy:  policy.Policy{DenyWrite: []string{"**/*.sh"}, DenyRead: []string{"b/**/.env"}, Waive: []policy.Guarantee{policy.Protect}},
			allowed: []event{rmdir(ws + "/a"), rmdir("/tmp/a")},
			denied:  []event{rmdir(ws + "/b/c")},
		},
		"a granted file can be replaced": {
			Policy:  policy.Policy{Write: []string{home + "/out"}},
			allowed: []event{onFile("file-write-create", home+"/out", file), onFile("file-write-unlink", home+"/out", file)},
			denied:  []event{onFile("file-write-create", home+"/out", symlink), onFile("file-write-create", home+"/out", folder)},
		},
		"the helper keeps the rules on commands": {
			Policy:  policy.Policy{DenyCommands: []string{"git push*"}, AskCommands: []string{"rm *"}},
			allowed: []event{onFile("process-exec", "/usr/bin/git", file)},
		},
		"a closed home closes preferences": {
			allowed: []event{read(ws + "/a")},
			denied:  []event{read(home + "/a"), preferences},
		},
		"own sockets work, and no other can join them": {
			allowed: []event{onFile("network-bind", scratch+"/s", socket), onFile("network-outbound", scratch+"/s", socket), onFile("file-write-unlink", scratch+"/s", socket)},
			denied: []event{
				onFile("file-write-unlink", "/tmp/agent/s", socket), onFile("file-link", "/tmp/agent/s", socket), rmdir(scratch),
				onFile("network-outbound", scratch+"/agent/s", socket), onFile("file-write-unlink", scratch+"/agent/s", socket), onFile("file-link", scratch+"/agent/s", socket),
			},
		},
		"a folder that a glob grants can be made": {
			Policy:  policy.Policy{Write: []string{"~/.claude.lock*"}},
			allowed: []event{onFile("file-write-create", home+"/.claude.lock", folder), rmdir(home + "/.claude.lock")},
		},
		"no IP sockets": {
			Policy: policy.Policy{Net: true, Seccomp: policy.Seccomp{NoIPSockets: true}},
			denied: []event{{op: "network-outbound", proto: "tcp", remote: "other:443"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, profile := compile(t, c.Policy, host, Options{Terminal: "/dev/ttys003"})
			m := load(profile)
			for i, e := range slices.Concat(c.allowed, c.denied) {
				for _, how := range readings() {
					if got := m.allows(e, how); got != (i < len(c.allowed)) {
						t.Errorf("%+v: allowed is %v under %+v", e, got, how)
						break
					}
				}
			}
		})
	}
}

func TestWritableRootLeavesDevicesClosed(t *testing.T) {
	profile, err := Compile(&policy.Resolved{Rules: []policy.Rule{
		{Effect: policy.Writable, Source: policy.FromUser, Path: "/"},
		{Effect: policy.Protected, Path: "/a/b"},
	}}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	m := load(profile)
	for p, want := range map[string]bool{"/c": true, "/a/c": true, "/a": false, "/a/b": false, "/dev/disk0": false} {
		if got := m.allows(onFile("file-write-unlink", p, file), reading{}); got != want {
			t.Errorf("%s: allowed is %v", p, got)
		}
	}
}

// Only the parameters may differ between two policies of one shape.
func TestUserTextStaysOutOfTheProfile(t *testing.T) {
	host := newHost(t)
	build := func(name string, denies bool) Profile {
		at := "/nowhere/x" + name
		p := policy.Policy{NoDefaultHidden: true, Write: []string{at + "1"}, Read: []string{at + "2/a"}, AllowSockets: []string{at + "3"}}
		if denies {
			p.Write = append(p.Write, at+"1/*"+name)
			p.DenyWrite, p.DenyRead = []string{at + "1/x" + name + "x"}, []string{at + "2", at + "1/*" + name + "4", "!" + at + "1/*" + name + "5"}
		}
		_, profile := compile(t, p, host, Options{Terminal: "/dev/" + name})
		return profile
	}
	for _, name := range []string{`")) (allow default) ; `, "\n(allow default)\n", `#"|.+`, `\\"`, "-DPATH_0=x", "$^"} {
		denies := !strings.Contains(name, `\`) // in a glob it escapes, and in a deny rule it is refused as a slip
		plain, profile := build("z", denies), build(name, denies)
		if profile.Text != plain.Text {
			t.Errorf("%q changed the profile's text:\n%s", name, diff.Diff("plain", []byte(plain.Text), "odd", []byte(profile.Text)))
		}
		if load(profile).allows(onFile("file-write-data", "/usr/a", file), reading{}) {
			t.Errorf("%q widened a grant", name)
		}
	}
}

func TestRefusals(t *testing.T) {
	hidden := func(dir, glob string) policy.Resolved {
		return policy.Resolved{Rules: []policy.Rule{{Effect: policy.Hidden, Path: dir, Glob: glob}}}
	}
	var many, repeated policy.Resolved
	for i := range 5000 {
		many.Rules = append(many.Rules, policy.Rule{Effect: policy.Hidden, Path: fmt.Sprintf("/w/%d/secret", i)})
		repeated.Rules = append(repeated.Rules, policy.Rule{Effect: policy.Writable + policy.Effect(i/2500), Path: "/w", Glob: "*"})
	}
	for _, c := range []struct {
		want string
		r    policy.Resolved
		o    Options
	}{
		{want: "needs sbx's proxy", r: policy.Resolved{Policy: policy.Policy{Net: true, AllowHosts: []string{"a.example"}}}},
		{want: "only on Linux", r: policy.Resolved{Policy: policy.Policy{AllowGPU: true}}},
		{want: "not a device", o: Options{Terminal: "/dev/../etc/passwd"}},
		{want: "resolved for Linux", r: policy.Resolved{Rules: []policy.Rule{{Source: policy.FromDevices, Path: "/dev"}}}},
		{want: "by another name", r: hidden(dataVolume+"/Users/me", "")},
		{want: "over 256 choices", r: hidden("/w", strings.Repeat("{a,b}", 60))},
		{want: "over 1024 bytes", r: hidden("/w", strings.Repeat("a*", 600))},
		{want: "malformed", r: hidden("/w", "[a")},
		{want: "empty name", r: hidden("/w", "{,a}/b")},
		{want: "in doubt", r: hidden("/w", "*{*,a}/b")},
		{want: "in doubt", r: hidden("/w", "a*{a,}")},
		{want: "in doubt", r: hidden("/w", "a/{**,b}")},
		{want: "class inside braces", r: hidden("/w", "{[,],a}")},
		{want: "***", r: hidden("/w", "a***")},
		{want: "no ASCII", r: policy.Resolved{Rules: []policy.Rule{{Effect: policy.Writable, Path: "/w", Glob: "[é]"}}}},
		{want: "too many", r: many},
		{want: "too many", r: repeated},
	} {
		if p, err := Compile(&c.r, c.o); !errors.Is(err, policy.ErrInvalid) || !strings.Contains(err.Error(), c.want) || p.Text != "" {
			t.Errorf("got %v, want a refusal with %q", err, c.want)
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	r, _ := compile(b, policy.Policy{}, resolve.Host{OS: "darwin", Workspace: b.TempDir(), Env: []string{"HOME=" + home}, Scratch: scratch}, Options{})
	for b.Loop() {
		if _, err := Compile(r, Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
