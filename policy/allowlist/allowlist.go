// Package allowlist reads host names and lists of them, and knows which
// addresses lead inward. It has no compatibility promise.
package allowlist

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Entry is one entry of an allowlist: a name, the names under one, or a range.
type Entry struct {
	name       string
	Subdomains bool
	addrs      netip.Prefix
	Ports      []uint16
}

// List is an allowlist.
type List []Entry

// IsRange reports an entry for more than one address.
func (h Entry) IsRange() bool { return h.addrs.IsValid() && !h.addrs.IsSingleIP() }

// Host is the entry without its ports.
func (h Entry) Host() string {
	switch {
	case h.addrs.IsSingleIP():
		return h.addrs.Addr().String()
	case h.addrs.IsValid():
		return h.addrs.String()
	case h.Subdomains:
		return "*." + h.name
	}
	return h.name
}

// Parse reads the entries of an allowlist.
func Parse(patterns []string) (List, error) {
	rules := make(List, len(patterns))
	for i, pattern := range patterns {
		var err error
		if rules[i], err = ParseEntry(pattern); err != nil {
			return nil, fmt.Errorf("allowed host %q: %w: write HOST, *.HOST, an address or a range, with an optional :PORT", pattern, err)
		}
	}
	return rules, nil
}

// ParseEntry reads HOST, *.HOST, an address or a range, with an optional :PORT.
func ParseEntry(pattern string) (Entry, error) {
	rule := Entry{Ports: []uint16{443, 80}}
	host := pattern
	if h, p, err := net.SplitHostPort(pattern); err == nil {
		port, err := strconv.ParseUint(p, 10, 16)
		if err != nil || port == 0 {
			return rule, fmt.Errorf("%q is not a port", p)
		}
		host, rule.Ports = h, []uint16{uint16(port)}
	} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	if prefix, err := netip.ParsePrefix(host); err == nil && !prefix.Addr().Is4In6() {
		rule.addrs = prefix.Masked()
		return rule, nil
	}
	host, rule.Subdomains = strings.CutPrefix(host, "*.")
	name, err := ParseHost(host)
	if err != nil {
		return rule, err
	}
	if addr, err := netip.ParseAddr(name); err != nil {
		rule.name = name
	} else if rule.Subdomains {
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
	digits, hasPrefix := strings.CutPrefix(last, "0x")
	isHex, isDecimal := hasPrefix && strings.Trim(digits, "0123456789abcdef") == "", strings.Trim(last, "0123456789") == ""
	if isHex || isDecimal {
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

// Inner says what kind of inner address addr is, such as "private", or
// returns "" for a public one.
func Inner(addr netip.Addr) string {
	addr = addr.Unmap().WithZone("")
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
	return ""
}

// Has reports whether the list names host, a result of ParseHost, with port.
func (h List) Has(host string, port uint16) bool {
	addr, err := netip.ParseAddr(host)
	return slices.ContainsFunc(h, func(rule Entry) bool {
		switch {
		case !slices.Contains(rule.Ports, port):
			return false
		case err == nil || rule.name == "":
			return rule.addrs.Contains(addr)
		case rule.Subdomains:
			return strings.HasSuffix(host, "."+rule.name)
		}
		return host == rule.name
	})
}
