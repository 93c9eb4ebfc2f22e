//go:build linux && (amd64 || arm64)

package broker

import (
	"encoding/binary"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

const (
	loopbackIndex = 1 // in every network namespace
	dnsPort       = 53
	// pruneAt is the least number of records at which dead ones are looked for.
	pruneAt = 256
)

// tcpSockets knows the command's listeners, and its connections to the proxy,
// by the kernel's cookie, which is never reused.
type tcpSockets struct {
	mu        sync.Mutex
	listeners map[uint64]bool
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

func (c *call) openNetwork() bool { return c.Policy.OpenNetwork() }

func (c *call) mutesUDP() bool {
	return !c.decide(policy.Request{Op: policy.SendUDP, Addr: netip.IPv6Loopback()}).Allowed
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
		return asError(a.apply(unix.SYS_BIND, s.fd))
	}
	// An inherited socket has not been pinned yet.
	if err := c.confineIP(s); err != nil {
		return err
	}
	defer c.share()()
	if at, ok := a.ip(); ok {
		switch ip := at.Addr(); {
		case ip.Is6() && !ip.Is4In6() && (ip.IsLinkLocalUnicast() || ip.IsMulticast()):
			return unix.EADDRNOTAVAIL // its scope id would replace the pin
		case at.Port() == 0:
		case s.kind == unix.SOCK_STREAM && c.sharesWithOutside(at), s.kind != unix.SOCK_STREAM && c.mutesUDP() && c.udpTaken(at.Port()):
			return unix.EADDRINUSE
		}
	}
	return asError(a.apply(unix.SYS_BIND, s.fd))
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
func (c *call) sharesWithOutside(at netip.AddrPort) bool {
	if !c.tcp.sharing {
		return false
	}
	listeners, err := c.dumpIP(unix.IPPROTO_TCP, listening, at.Port())
	return err != nil || slices.ContainsFunc(listeners, func(l ipSocket) bool {
		return overlaps(l.addr, at.Addr().Unmap()) && !c.tcp.listens(l.cookie)
	})
}

func overlaps(a, b netip.Addr) bool { return a == b || a.IsUnspecified() || b.IsUnspecified() }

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
	if at, ok := localAddress(s.fd); ok && at.Port() != 0 && s.kind == unix.SOCK_STREAM && c.sharesWithOutside(at) {
		return unix.EADDRINUSE
	}
	if err := unix.Listen(s.fd, backlog); err != nil {
		return err
	}
	c.recordListener(cookie)
	return nil
}

func localAddress(fd int) (netip.AddrPort, bool) {
	switch name, _ := unix.Getsockname(fd); name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port)), true
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr), uint16(name.Port)), true
	}
	return netip.AddrPort{}, false
}

func (c *call) recordListener(cookie uint64) {
	t := &c.tcp
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.listeners == nil {
		t.listeners = map[uint64]bool{}
	}
	if len(t.listeners) >= max(t.limit, pruneAt) {
		if live, err := c.dumpIP(unix.IPPROTO_TCP, listening, 0); err == nil {
			alive := make(map[uint64]bool, len(live))
			for _, l := range live {
				alive[l.cookie] = true
			}
			maps.DeleteFunc(t.listeners, func(cookie uint64, _ bool) bool { return !alive[cookie] })
		}
		t.limit = 2 * len(t.listeners)
	}
	t.listeners[cookie] = true
}

func (t *tcpSockets) listens(cookie uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listeners[cookie]
}

// judgeIP returns the address to connect to, or nil if there is nothing to do.
func (c *call) judgeIP(s socket, a address) (address, error) {
	if c.openNetwork() {
		return a, nil
	}
	if a.family() == unix.AF_UNSPEC && s.kind != unix.SOCK_STREAM {
		return nil, nil // disconnecting a UDP socket would also undo its pin
	} else if a.family() == unix.AF_UNSPEC {
		return a, nil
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
	q := policy.Request{Op: policy.ConnectTCP, Addr: to.Addr(), Port: to.Port()}
	switch {
	case s.kind != unix.SOCK_STREAM && to.Addr().IsLoopback() && to.Port() != dnsPort:
		// getaddrinfo does this to sort its results. A mute socket stays mute.
		return a, nil
	case s.kind != unix.SOCK_STREAM:
		q.Op = policy.SendUDP
	case c.ProxyPort != 0 && to == netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), c.ProxyPort):
		return a, c.tcp.recordClient(s)
	case !c.decide(q).Allowed:
		var err error
		if q.Own, err = c.isOwnServer(to); err != nil {
			return nil, alreadyConnected(s, err)
		}
	}
	return a, c.may(q)
}

// alreadyConnected covers a second connect, by which programs ask how the first went.
func alreadyConnected(s socket, otherwise error) error {
	if _, err := unix.Getpeername(s.fd); err == nil {
		return unix.EISCONN
	}
	return otherwise
}

// isOwnServer reports whether a connection would reach a listener of the
// command's, and gives the kernel's error if it would reach none.
func (c *call) isOwnServer(to netip.AddrPort) (bool, error) {
	if !to.Addr().IsLoopback() && !isOnHost(to.Addr()) {
		return false, nil
	}
	defer c.share()()
	cookie, err := c.findTCP(to, netip.AddrPortFrom(to.Addr(), 0))
	if err == unix.ENOENT {
		return false, unix.ECONNREFUSED
	}
	return err == nil && c.tcp.listens(cookie) && !c.sharesWithOutside(to), nil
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
