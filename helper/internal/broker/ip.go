//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"encoding/binary"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

const (
	loopbackIndex = 1 // in every network namespace
	// pruneAt is the least number of records at which dead ones are looked for.
	pruneAt = 256
)

// tcpSockets knows the command's listeners, and its connections to the proxy,
// by the kernel's cookie, which is never reused.
type tcpSockets struct {
	mu        sync.Mutex
	listeners map[uint64]*layer
	clients   map[uint64]bool
	limit     int
	// sharing is set once the command has used SO_REUSEPORT. Until then none
	// of its listeners can overlap with another. The lock on names guards it.
	sharing bool
}

func (a address) ip() (netip.AddrPort, bool) {
	const sizeWithoutScope = 24
	switch {
	case a.family() == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:8])), binary.BigEndian.Uint16(a[2:])), true
	case a.family() == unix.AF_INET6 && len(a) >= sizeWithoutScope:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(a[8:24])), binary.BigEndian.Uint16(a[2:])), true
	}
	return netip.AddrPort{}, false
}

// destination returns where a leads. It spells out the wildcard, which the
// kernel would take for loopback or for the socket's own address.
func (a address) destination() (netip.AddrPort, bool) {
	to, ok := a.ip()
	switch ip := to.Addr(); {
	case !ok:
		return to, false
	case ip == netip.IPv6Unspecified():
		a[23] = 1
	case ip.Is4() && ip.IsUnspecified():
		copy(a[4:], []byte{127, 0, 0, 1})
	case ip.Unmap().IsUnspecified():
		copy(a[20:], []byte{127, 0, 0, 1})
	}
	to, _ = a.ip()
	return netip.AddrPortFrom(to.Addr().Unmap(), to.Port()), true
}

func (a address) clearPort() { a[2], a[3] = 0, 0 }

func (c *call) openNetwork() bool {
	return !c.layer.anyPolicy(func(r *policy.Resolved) bool { return !r.OpenNetwork() })
}

// mutesUDP is true also where the broker cannot make the sends that would need watching.
func (c *call) mutesUDP() bool {
	return c.Features&seccomp.TrapSends == 0 || !c.decide(policy.Request{Op: policy.SendUDP, Addr: netip.IPv6Loopback()}).Allowed
}

// confineIP pins a socket to loopback, which takes a capability to undo. Even a
// server on the wildcard address is then closed to other hosts.
func (c *call) confineIP(s socket) error {
	if c.openNetwork() {
		return nil
	}
	if device, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX); device != loopbackIndex {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopbackIndex); err != nil {
			return err
		}
	}
	if s.kind != unix.SOCK_STREAM && c.mutesUDP() {
		// Programs need one to list interfaces. It takes effect despite ENOTCONN.
		if err := unix.Shutdown(s.fd, unix.SHUT_WR); err != unix.ENOTCONN {
			return err
		}
	}
	return nil
}

func (c *call) bindIP(s socket, a address) error {
	if c.openNetwork() {
		return c.apply(unix.SYS_BIND, s, a)
	}
	// An inherited socket has not been pinned yet.
	if err := c.confineIP(s); err != nil {
		return err
	}
	if s.family == unix.AF_INET && a.family() == unix.AF_UNSPEC && len(a) >= unix.SizeofSockaddrInet4 && [4]byte(a[4:8]) == [4]byte{} {
		binary.NativeEndian.PutUint16(a, unix.AF_INET) // the kernel takes it for the wildcard
	}
	defer c.share()()
	if at, ok := a.ip(); ok {
		switch ip := at.Addr(); {
		case ip.Is6() && !ip.Is4In6() && (ip.IsLinkLocalUnicast() || ip.IsMulticast()):
			return unix.EADDRNOTAVAIL // its scope id would replace the pin
		case at.Port() == 0:
		case s.kind == unix.SOCK_STREAM && c.sharesWithOutside(at, c.layer.innermost()), s.kind != unix.SOCK_STREAM && c.mutesUDP() && c.udpTaken(at.Port()):
			return unix.EADDRINUSE
		}
	}
	return c.apply(unix.SYS_BIND, s, a)
}

// udpTaken keeps a mute socket from taking an outside service's datagrams by SO_REUSEADDR.
func (c *call) udpTaken(port uint16) bool {
	sockets, err := c.dumpIP(unix.IPPROTO_UDP, everyState, port)
	return err != nil || slices.ContainsFunc(sockets, func(s ipSocket) bool { return !s.muted })
}

func (c *call) reusePort() error {
	defer c.exclude()()
	c.tcp.sharing = true
	return errContinue
}

// sharesWithOutside reports whether a listener that is not the command's could
// take connections to the address. The lock on names must be held.
func (c *call) sharesWithOutside(at netip.AddrPort, s *sandbox) bool {
	if !c.tcp.sharing {
		return false
	}
	listeners, err := c.dumpIP(unix.IPPROTO_TCP, listening, at.Port())
	return err != nil || slices.ContainsFunc(listeners, func(l ipSocket) bool {
		return overlaps(l.addr, at.Addr().Unmap()) && !c.tcp.listener(l.cookie).in(s)
	})
}

func overlaps(a, b netip.Addr) bool { return covers(a, b) || covers(b, a) }

// covers takes every IPv6 wildcard for dual-stack.
func covers(a, b netip.Addr) bool { return a == b || a.IsUnspecified() && (a.Is6() || b.Is4()) }

func (c *call) listenIP(s socket, backlog int) error {
	if c.openNetwork() {
		return unix.Listen(s.fd, backlog)
	}
	if err := c.confineIP(s); err != nil {
		return err
	}
	cookie, err := s.cookie()
	if err != nil {
		return err
	}
	defer c.exclude()()
	name, err := nameOf(unix.SYS_GETSOCKNAME, s.fd)
	if err != nil {
		return err
	}
	if at, ok := name.ip(); ok && at.Port() != 0 && s.kind == unix.SOCK_STREAM && c.sharesWithOutside(at, c.layer.innermost()) {
		return unix.EADDRINUSE
	}
	if err := unix.Listen(s.fd, backlog); err != nil {
		return err
	}
	c.recordListener(cookie)
	return nil
}

func (c *call) recordListener(cookie uint64) {
	t := &c.tcp
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.listeners == nil {
		t.listeners = map[uint64]*layer{}
	}
	if len(t.listeners) >= max(t.limit, pruneAt) {
		if live, err := c.dumpIP(unix.IPPROTO_TCP, listening, 0); err == nil {
			alive := make(map[uint64]bool, len(live))
			for _, l := range live {
				alive[l.cookie] = true
			}
			maps.DeleteFunc(t.listeners, func(cookie uint64, _ *layer) bool { return !alive[cookie] })
		}
		t.limit = 2 * len(t.listeners)
	}
	t.listeners[cookie] = c.layer
}

// listener returns who made a listener, or nil for the host.
func (t *tcpSockets) listener(cookie uint64) *layer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listeners[cookie]
}

// judgeIP returns the address to connect to, or nil if there is nothing to do.
// The caller knows the socket by number.
func (c *call) judgeIP(s socket, a address, number int) (address, error) {
	switch to, _ := a.ip(); {
	case c.openNetwork() && to.Addr().Unmap() == localhost() && c.layer.hasProxyAt(to.Port()):
		return a, c.tcp.recordClient(s) // it is there for credentials
	case c.openNetwork(), a.family() == unix.AF_UNSPEC && s.kind == unix.SOCK_STREAM:
		return a, nil
	case a.family() == unix.AF_UNSPEC:
		return nil, c.disconnectUDP(s, a)
	}
	to, ok := a.destination()
	if !ok {
		if a.family() == unix.AF_INET || a.family() == unix.AF_INET6 || len(a) < unix.SizeofSockaddrInet4 {
			return nil, unix.EINVAL
		}
		return nil, unix.EAFNOSUPPORT
	}
	if err := c.confineIP(s); err != nil {
		return nil, err
	}
	if s.kind == unix.SOCK_STREAM {
		return a, c.judgeTCP(s, a, to)
	}
	q := policy.Request{Op: policy.SendUDP, Addr: to.Addr(), Port: to.Port()}
	if to.Port() == dnsPort && !c.decide(q).Allowed {
		if conf := readResolvConf(); slices.Contains(conf.servers, to.Addr()) {
			return nil, c.overhearLookup(s, number, conf)
		}
	}
	if to.Addr().IsLoopback() {
		return a, nil // resolvers do this to sort their results, and a mute socket stays mute
	}
	err := c.may(q)
	if isDenial(err) && (slices.Contains(routeProbes[:], to.Port()) || c.mutesUDP() && isOnHost(to.Addr())) {
		return nil, unix.EACCES // not worth a line
	}
	return a, err
}

// routeProbes are the ports to which programs connect a UDP socket only to learn
// their own address: glibc's, the common idiom's and musl's.
var routeProbes = [...]uint16{0, 80, 65535}

// disconnectUDP puts back the pin, which disconnecting undoes. In between, a
// filter that the command cannot take off drops whatever arrives.
func (c *call) disconnectUDP(s socket, a address) error {
	defer c.exclude()()
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	if err := unix.SetsockoptSockFprog(s.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll); err != nil {
		return err
	}
	errno := a.apply(unix.SYS_CONNECT, s.fd)
	if err := c.confineIP(s); err != nil {
		return err
	}
	return cmp.Or(unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0), asError(errno))
}

// judgeTCP judges a connection to the address a, which leads to to.
func (c *call) judgeTCP(s socket, a address, to netip.AddrPort) error {
	var owners []*sandbox
	for _, box := range c.layer.sandboxes {
		if box.proxyPort != 0 && to == netip.AddrPortFrom(localhost(), box.proxyPort) {
			if err := c.tcp.recordClient(s); err != nil || !c.layer.nested() {
				return err
			}
			owners = append(owners, box)
		}
	}
	owns := func(box *sandbox) bool { return slices.Contains(owners, box) }
	q := policy.Request{Op: policy.ConnectTCP, Addr: to.Addr(), Port: to.Port()}
	if c.decide(q).Allowed || !to.Addr().IsLoopback() && !isOnHost(to.Addr()) {
		return c.may(q)
	}
	release := c.share()
	cookie, err := c.findTCP(to, netip.AddrPortFrom(to.Addr(), 0))
	for _, box := range c.layer.sandboxes {
		if err == nil && c.tcp.listener(cookie).in(box) && !c.sharesWithOutside(to, box) {
			owners = append(owners, box)
		}
	}
	if owns(c.layer.innermost()) && to.Addr().Is6() && !to.Addr().IsLoopback() {
		// IPv6 has no route to it on loopback, but a wildcard server is on ::1 too.
		to = netip.AddrPortFrom(netip.IPv6Loopback(), to.Port())
		if same, _ := c.findTCP(to, netip.AddrPortFrom(to.Addr(), 0)); same == cookie && !c.sharesWithOutside(to, c.layer.innermost()) {
			copy(a[8:], to.Addr().AsSlice())
		}
	}
	release()
	if err == unix.ENOENT {
		// A server may yet appear on that port, but never on port 0. The kernel
		// refuses it in its own way, which is later for a non-blocking socket.
		a.clearPort()
		return nil
	}
	return c.mayOwning(q, owns)
}

// isOnHost reports an address of one of this machine's interfaces. A host's
// own name often resolves to one.
func isOnHost(ip netip.Addr) bool {
	addrs, _ := net.InterfaceAddrs()
	return ip.IsGlobalUnicast() && slices.ContainsFunc(addrs, func(addr net.Addr) bool {
		prefix, err := netip.ParsePrefix(addr.String())
		return err == nil && prefix.Addr() == ip
	})
}

// maxClients bounds the connections to the proxy that it has not accepted yet.
const maxClients = 1 << 16

func (t *tcpSockets) recordClient(s socket) error {
	cookie, err := s.cookie()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.clients == nil || len(t.clients) >= maxClients {
		t.clients = map[uint64]bool{}
	}
	t.clients[cookie] = true
	return err
}

// ClaimClient reports, once, whether a connection that the proxy accepted comes
// from the command. Every local user can reach the proxy's port.
func (b *Broker) ClaimClient(client, proxy netip.AddrPort) bool {
	c := &call{Broker: b, diag: -1}
	defer c.closeDiag()
	cookie, err := c.findTCP(client, proxy)
	b.tcp.mu.Lock()
	defer b.tcp.mu.Unlock()
	defer delete(b.tcp.clients, cookie)
	return err == nil && b.tcp.clients[cookie]
}
