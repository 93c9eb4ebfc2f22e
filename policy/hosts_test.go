package policy

import (
	"errors"
	"net"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy/allowlist"
)

func allowingHosts(t *testing.T, patterns ...string) *Resolved {
	t.Helper()
	hosts, err := parseHosts(patterns)
	if err != nil {
		t.Fatal(err)
	}
	return &Resolved{hosts: hosts}
}

func TestParseHost(t *testing.T) {
	for host, want := range map[string]string{
		"A.Example.": "a.example", "_x.xn--bcher-kva.example": "_x.xn--bcher-kva.example", "1a": "1a", "0xg": "0xg", "1.example": "1.example",
		"192.0.2.1": "192.0.2.1", "::FFFF:192.0.2.1": "192.0.2.1", "2001:DB8:0::1": "2001:db8::1",
	} {
		if got, err := allowlist.ParseHost(host); got != want {
			t.Errorf("allowlist.ParseHost(%q) = %q, %v; want %q", host, got, err, want)
		}
	}
	for _, host := range []string{
		"", ".", "a..", ".a", "a..b", "a b", "a\x00.b", "a\n", "a/b", "a@b", "a:80", "*.a", "a%2eb", "\u212a.example", "a\u3002b",
		"127.1", "2130706433", "0x7f.0.0.1", "0X7F000001", "0177.0.0.1", "192.0.2.1.", "fe80::1%lo", "[::1]",
		strings.Repeat("a", 64), strings.Repeat("a.", 127) + "a",
	} {
		if got, err := allowlist.ParseHost(host); err == nil {
			t.Errorf("allowlist.ParseHost(%q) = %q, want an error", host, got)
		}
	}
}

func TestMalformedHostPatterns(t *testing.T) {
	for _, pattern := range []string{
		"", "*", "*.", "**.a", "a.*", "*a.b", "*.*.a", "a:", ":80", "a:0", "a:65536", "a:+1", "a:http", "https://a", "a/b", "a,b", " a",
		"*.192.0.2.1", "*.10.0.0.0/8", "10.0.0.0/33", "::ffff:10.0.0.0/104", "[::1",
	} {
		if err := (Policy{AllowHosts: []string{pattern}}).Validate(); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q: %v, want an invalid policy", pattern, err)
		}
	}
}

func TestHostPatternsMatch(t *testing.T) {
	for _, c := range []struct{ pattern, allows, denies string }{
		{"A.example.", "a.example:443 a.example:80", "a.example:22 b.a.example:443 ba.example:443 a.example.b:443"},
		{"*.a.example", "b.a.example:443 c.b.a.example:80", "a.example:443 ba.example:443"},
		{"a.example:22", "a.example:22", "a.example:443 a.example:80"},
		{"192.0.2.1", "192.0.2.1:443", "192.0.2.2:443 a.example:443"},
		{"10.1.2.3/8:5432", "10.9.9.9:5432", "10.9.9.9:443 192.0.2.1:5432 10.example:5432"},
		{"0.0.0.0/0", "192.0.2.1:80", "a.example:80 [2001:db8::1]:80"},
		{"::1", "[::1]:443", "127.0.0.1:443"},
		{"[::1]", "[::1]:443", "[::1]:1"},
		{"[fd00::/8]:22", "[fd00::1]:22", "[fd00::1]:443 [fc00::1]:22"},
	} {
		r := allowingHosts(t, c.pattern)
		for targets, want := range map[string]bool{c.allows: true, c.denies: false} {
			for target := range strings.FieldsSeq(targets) {
				host, port, _ := net.SplitHostPort(target)
				number, _ := strconv.ParseUint(port, 10, 16)
				q := Request{Op: ConnectProxy, Host: host, Port: uint16(number)}
				d := r.Decide(q)
				if d.Allowed != want || !want && !allowingHosts(t, d.Value).Decide(q).Allowed {
					t.Errorf("%s, %s: %+v", c.pattern, target, d)
				}
			}
		}
	}
}

func TestNamesDoNotLeadInward(t *testing.T) {
	r := allowingHosts(t, "a.example:8080")
	ask := func(addr string) Request {
		return Request{Op: ConnectProxy, Host: "a.example", Port: 8080, Addr: netip.MustParseAddr(addr)}
	}
	own := ask("192.0.2.1")
	own.OnHost = true
	inward := []Request{own}
	for addr := range strings.FieldsSeq(`0.0.0.0 10.0.0.1 100.127.255.255 127.9.9.9 168.63.129.16 169.254.0.1 172.31.0.1 192.0.0.1
		192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1
		64:ff9b:1::1 2002:7f00:1:: fd00::1 fe80::1%lo fec0::1 ff02::1`) {
		inward = append(inward, ask(addr))
	}
	for _, q := range inward {
		d := r.Decide(q)
		if d.Allowed || !allowingHosts(t, "a.example:8080", d.Value).Decide(q).Allowed {
			t.Errorf("%s: %+v, want a denial that its flag lifts", q.Addr, d)
		} else if allowingHosts(t, d.Value).Decide(q).Allowed {
			t.Errorf("allowing %s allowed a name that leads to it", d.Value)
		}
	}
	for addr := range strings.FieldsSeq("192.0.2.1 100.128.0.0 172.32.0.0 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1 2002:c000:201::") {
		if d := r.Decide(ask(addr)); !d.Allowed {
			t.Errorf("%s: %+v", addr, d)
		}
	}
}

func FuzzHostPattern(f *testing.F) {
	for _, pattern := range []string{"a.example", "*.a.example:22", "[::1]:80", "10.0.0.0/8", "[fd00::/8]:1", "0x1", "::ffff:1.2.3.4"} {
		f.Add(pattern, "b.a.example")
	}
	f.Fuzz(func(t *testing.T, pattern, asked string) {
		rule, err := allowlist.ParseEntry(pattern)
		if err != nil {
			return
		}
		// The helper gets the rule in this spelling.
		port := rule.Ports[0]
		again, err := allowlist.ParseEntry(net.JoinHostPort(rule.Host(), strconv.Itoa(int(port))))
		if rule.Ports = rule.Ports[:1]; err != nil || !reflect.DeepEqual(again, rule) {
			t.Fatalf("%q is %+v, but comes back as %+v, %v", pattern, rule, again, err)
		}
		host, err := allowlist.ParseHost(asked)
		if err != nil {
			return
		}
		if twice, _ := allowlist.ParseHost(host); twice != host || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:") != "" {
			t.Fatalf("%q is spelled %q, then %q", asked, host, twice)
		}
		q := Request{Op: ConnectProxy, Host: host, Port: port}
		d := allowingHosts(t, pattern).Decide(q)
		if !d.Allowed && !allowingHosts(t, d.Value).Decide(q).Allowed {
			t.Fatalf("--allow-host %s does not allow %s", d.Value, q.Target())
		}
		name := strings.TrimPrefix(rule.Host(), "*.")
		if d.Allowed && !rule.IsRange() && (!strings.HasSuffix("."+host, "."+name) || rule.Subdomains == (host == name)) {
			t.Fatalf("%q allows %q", pattern, host)
		}
	})
}
