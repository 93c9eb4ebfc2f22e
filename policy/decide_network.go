package policy

import (
	"fmt"
	"io/fs"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy/allowlist"
)

// OpenNetwork reports whether all IP traffic is allowed.
func (r *Resolved) OpenNetwork() bool { return r.Policy.OpenNetwork() }

func (r *Resolved) decideAddress(q Request) Decision {
	addr := q.Addr.Unmap()
	local := addr.IsLoopback()
	switch {
	case r.OpenNetwork():
		return allow(ByNet)
	case local && r.Policy.AllowLocalhost:
		return allow(ByAllowLocalhost)
	case q.Op == SendUDP && local:
		return deny(ClosedUDP, FlagAllowLocalhost, "")
	case q.Op == SendUDP:
		return deny(ClosedUDP, FlagNet, "")
	case local && slices.Contains(r.Policy.AllowPorts, q.Port):
		return allow(ByAllowPort)
	case local && (r.hosts.Has(addr.String(), q.Port) || r.hosts.Has("localhost", q.Port)):
		// Clients reach loopback without the proxy.
		return allow(ByAllowHost)
	case local:
		return deny(ClosedService, FlagAllowPort, strconv.Itoa(int(q.Port)))
	case len(r.hosts) > 0:
		return deny(ProxyNotUsed, "", "")
	}
	return deny(NoNetwork, FlagAllowHost, hostFlag(addr.String(), q.Port))
}

func (r *Resolved) decideHost(q Request) Decision {
	switch {
	case r.OpenNetwork(): // the proxy is there for credentials alone
		return allow(ByNet)
	case len(r.hosts) == 0 && !r.Policy.UsesProxy():
		return deny(NoNetwork, FlagAllowHost, hostFlag(q.Host, q.Port))
	}
	return decideListed(r.hosts, q)
}

func decideListed(h allowlist.List, q Request) Decision {
	if !h.Has(q.Host, q.Port) {
		return deny(NotListed, FlagAllowHost, hostFlag(q.Host, q.Port))
	}
	if addr := q.Addr.Unmap().WithZone(""); addr.IsValid() && !h.Has(addr.String(), q.Port) {
		if kind := q.Inner(); kind != "" {
			why := InnerAddress.With(fmt.Sprintf("%s (%s)", addr, kind))
			return Decision{Why: why, Flag: FlagAllowHost, Value: hostFlag(addr.String(), q.Port)}
		}
	}
	return allow(ByAllowHost)
}

// DecideAsListed judges an address that q.Host resolved to, as if the allowlist
// had that name. It is for a name that a person has approved.
func (r *Resolved) DecideAsListed(q Request) Decision {
	named, _ := parseHosts([]string{hostFlag(q.Host, q.Port)}) // with none, it stays denied
	return decideListed(slices.Concat(r.hosts, named), q)
}

// decideLookup allows a query only on an open network: a name can carry data out.
func (r *Resolved) decideLookup(q Request) Decision {
	d := r.decideHost(q)
	if d.Allowed && !r.OpenNetwork() {
		return deny(ProxyNotUsed, "", "")
	}
	return d
}

func (r *Resolved) decideSocket(name string) Decision {
	switch {
	case r.namesSocket(name):
		return allow(ByAllowSocket)
	case strings.ContainsRune(name, 0): // no flag can hold it
		return deny(ClosedSocket, "", "")
	}
	return deny(ClosedSocket, FlagAllowSocket, name)
}

func (r *Resolved) namesSocket(name string) bool {
	return slices.ContainsFunc(r.Sockets, func(allowed string) bool {
		return name == allowed || path.IsAbs(allowed) && Within(name, allowed)
	})
}

// opensSocket reports a rename or link that could give a host's socket a name that the policy allows.
func (r *Resolved) opensSocket(q Request) bool {
	canCarrySocket := q.From != "" && q.Type&(fs.ModeSocket|fs.ModeDir) != 0
	return canCarrySocket && r.namesSocket(q.Path) && !r.namesSocket(q.From)
}

// hostFlag is the value of --allow-host that opens host and port.
func hostFlag(host string, port uint16) string {
	if port == 443 || port == 80 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func parseHosts(entries []string) (allowlist.List, error) {
	list, err := allowlist.Parse(entries)
	if err != nil {
		return nil, Invalid("%w", err)
	}
	return list, nil
}
