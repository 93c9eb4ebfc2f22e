package policy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// hostRule is one entry of an allowlist: a name, the names under one, or a range.
type hostRule struct {
	name       string
	subdomains bool
	addrs      netip.Prefix
	ports      []uint16
}

// host is the entry without its ports.
func (h hostRule) host() string {
	switch {
	case h.addrs.IsSingleIP():
		return h.addrs.Addr().String()
	case h.addrs.IsValid():
		return h.addrs.String()
	case h.subdomains:
		return "*." + h.name
	}
	return h.name
}

func parseHosts(patterns []string) ([]hostRule, error) {
	rules := make([]hostRule, len(patterns))
	for i, pattern := range patterns {
		var err error
		if rules[i], err = parseHostRule(pattern); err != nil {
			return nil, invalid("allowed host %q: %w: write HOST, *.HOST, an address or a range, with an optional :PORT", pattern, err)
		}
	}
	return rules, nil
}

func parseHostRule(pattern string) (hostRule, error) {
	rule := hostRule{ports: []uint16{443, 80}}
	host := pattern
	if h, p, err := net.SplitHostPort(pattern); err == nil {
		port, err := strconv.ParseUint(p, 10, 16)
		if err != nil || port == 0 {
			return rule, fmt.Errorf("%q is not a port", p)
		}
		host, rule.ports = h, []uint16{uint16(port)}
	} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	if prefix, err := netip.ParsePrefix(host); err == nil && !prefix.Addr().Is4In6() {
		rule.addrs = prefix.Masked()
		return rule, nil
	}
	host, rule.subdomains = strings.CutPrefix(host, "*.")
	name, err := ParseHost(host)
	if err != nil {
		return rule, err
	}
	if addr, err := netip.ParseAddr(name); err != nil {
		rule.name = name
	} else if rule.subdomains {
		return rule, fmt.Errorf("address %s has no subdomains", addr)
	} else {
		rule.addrs = netip.PrefixFrom(addr, addr.BitLen())
	}
	return rule, nil
}

// ParseHost returns the one spelling of a host name or address. It refuses
// whatever a resolver might read differently than an allowlist does.
func ParseHost(host string) (string, error) {
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	name := strings.TrimSuffix(host, ".")
	if len(name) > 253 {
		return "", fmt.Errorf("a host name of %d bytes is too long", len(name))
	}
	var last string
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, hostLetters) != "" {
			return "", fmt.Errorf("%q is not an ASCII host name", host)
		}
		last = strings.ToLower(label)
	}
	// C resolvers read 127.1, 2130706433 and 0x7f.1 as addresses.
	if hex, ok := strings.CutPrefix(last, "0x"); ok && strings.Trim(hex, "0123456789abcdef") == "" || strings.Trim(last, "0123456789") == "" {
		return "", fmt.Errorf("%q is neither a name nor a plain address", host)
	}
	return strings.ToLower(name), nil
}

const hostLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

// innerRanges are the addresses that a name must not lead to unless the policy
// names them too, since whoever controls the name chooses the address.
var innerRanges = []struct{ prefix, why string }{
	{"0.0.0.0/8", "this machine"},
	{"10.0.0.0/8", "private"},
	{"100.64.0.0/10", "carrier-grade NAT"},
	{"127.0.0.0/8", "loopback"},
	{"168.63.129.16/32", "cloud metadata"},
	{"169.254.0.0/16", "link-local"},
	{"172.16.0.0/12", "private"},
	{"192.0.0.0/24", "reserved"},
	{"192.168.0.0/16", "private"},
	{"198.18.0.0/15", "reserved"},
	{"224.0.0.0/3", "multicast or reserved"},
	{"::1/128", "loopback"},
	{"::/96", "this machine"},
	{"::ffff:0:0:0/96", "translated IPv4"},
	{"64:ff9b:1::/48", "private NAT64"},
	{"fc00::/7", "private"},
	{"fe80::/10", "link-local"},
	{"fec0::/10", "site-local"},
	{"ff00::/8", "multicast"},
}

// Inner says what kind of inner address q.Addr is, such as "private", or
// returns "" for a public one.
func (q Request) Inner() string {
	addr := q.Addr.Unmap().WithZone("")
	bytes := addr.As16()
	switch {
	case netip.MustParsePrefix("64:ff9b::/96").Contains(addr): // NAT64
		addr = netip.AddrFrom4([4]byte(bytes[12:]))
	case netip.MustParsePrefix("2002::/16").Contains(addr): // 6to4
		addr = netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	for _, r := range innerRanges {
		if netip.MustParsePrefix(r.prefix).Contains(addr) {
			return r.why
		}
	}
	if q.OnHost {
		return "this machine"
	}
	return ""
}

func (r *Resolved) decideHost(q Request) Decision {
	if r.OpenNetwork() { // the proxy is there for credentials alone
		return Decision{Allowed: true, Why: "--net"}
	}
	if !r.lists(q.Host, q.Port) {
		return Decision{Why: "not on the allowlist", Flag: "--allow-host", Value: hostFlag(q.Host, q.Port)}
	}
	if addr := q.Addr.Unmap().WithZone(""); addr.IsValid() && !r.lists(addr.String(), q.Port) {
		if why := q.Inner(); why != "" {
			return Decision{Why: fmt.Sprintf("it resolves to %s (%s)", addr, why), Flag: "--allow-host", Value: hostFlag(addr.String(), q.Port)}
		}
	}
	return Decision{Allowed: true, Why: "--allow-host"}
}

func (r *Resolved) lists(host string, port uint16) bool {
	addr, err := netip.ParseAddr(host)
	return slices.ContainsFunc(r.hosts, func(rule hostRule) bool {
		switch {
		case !slices.Contains(rule.ports, port):
			return false
		case err == nil || rule.name == "":
			return rule.addrs.Contains(addr)
		case rule.subdomains:
			return strings.HasSuffix(host, "."+rule.name)
		}
		return host == rule.name
	})
}

// hostFlag is the value of --allow-host that opens host and port.
func hostFlag(host string, port uint16) string {
	if port == 443 || port == 80 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
