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

	"github.com/sbx/sbx/helper/internal/sockdiag"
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
	// of its listeners can overlap with another. pathMu guards it.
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

func (h *socketHandler) openNetwork() bool {
	return !h.judge.layer.anyPolicy(func(r *policy.Resolved) bool { return !r.OpenNetwork() })
}

// mutesUDP is true where the broker cannot make the sends that would need watching.
func (h *socketHandler) mutesUDP() bool { return h.features&seccomp.TrapSends == 0 }

// closesHostsUDP reports whether no datagram can reach a port of the host's.
func (h *socketHandler) closesHostsUDP() bool { return h.mutesUDP() || h.closesLoopback() }

// confineIP pins a socket to loopback, which takes a capability to undo. Even a
// server on the wildcard address is then closed to other hosts. See SO_BINDTODEVICE
// in socket(7).
func (h *socketHandler) confineIP(s socket) error {
	if h.openNetwork() {
		return nil
	}
	if device, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX); device != loopbackIndex {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopbackIndex); err != nil {
			return err
		}
	}
	if s.kind == unix.SOCK_STREAM {
		return nil
	}
	if h.recordUDP(s); h.mutesUDP() {
		return mute(s) // programs need one to list interfaces
	}
	return nil
}

func (h *socketHandler) bindIP(s socket, a address) error {
	if h.openNetwork() {
		return h.apply(unix.SYS_BIND, s, a)
	}
	// An inherited socket has not been pinned yet.
	if err := h.confineIP(s); err != nil {
		return err
	}
	zeroes := a.family() == unix.AF_UNSPEC && len(a) >= unix.SizeofSockaddrInet4 && [4]byte(a[4:8]) == [4]byte{}
	if s.family == unix.AF_INET && zeroes {
		binary.NativeEndian.PutUint16(a, unix.AF_INET) // the kernel takes it for the wildcard
	}
	defer h.pathMu.rlock()()
	if at, ok := a.ip(); ok {
		ip := at.Addr()
		switch scoped := ip.IsLinkLocalUnicast() || ip.IsMulticast(); {
		case ip.Is6() && !ip.Is4In6() && scoped:
			return unix.EADDRNOTAVAIL // its scope id would replace the pin
		case at.Port() == 0:
		case s.kind == unix.SOCK_STREAM && h.sharesWithOutside(at, h.judge.layer.innermost()),
			s.kind != unix.SOCK_STREAM && h.closesHostsUDP() && h.udpTaken(at.Port()):
			return unix.EADDRINUSE
		}
	}
	return h.apply(unix.SYS_BIND, s, a)
}

func (h *socketHandler) reusePort() error {
	defer h.pathMu.lock()()
	h.tcp.sharing = true
	return errContinue
}

// sharesWithOutside reports whether a listener that is not the command's could
// take connections to the address. pathMu must be held.
func (h *socketHandler) sharesWithOutside(at netip.AddrPort, s *sandbox) bool {
	if !h.tcp.sharing {
		return false
	}
	listeners, err := h.diag.TCPListeners(at.Port())
	return err != nil || slices.ContainsFunc(listeners, func(l sockdiag.Socket) bool {
		return overlaps(l.Addr, at.Addr().Unmap()) && !h.tcp.listener(l.Cookie).in(s)
	})
}

func overlaps(a, b netip.Addr) bool { return covers(a, b) || covers(b, a) }

// covers takes every IPv6 wildcard for dual-stack.
func covers(a, b netip.Addr) bool {
	servesFamily := a.Is6() || b.Is4()
	return a == b || (a.IsUnspecified() && servesFamily)
}

func (h *socketHandler) listenIP(s socket, backlog int) error {
	if h.openNetwork() {
		return unix.Listen(s.fd, backlog)
	}
	if err := h.confineIP(s); err != nil {
		return err
	}
	cookie, err := s.cookie()
	if err != nil {
		return err
	}
	defer h.pathMu.lock()()
	name, err := nameOf(unix.SYS_GETSOCKNAME, s.fd)
	if err != nil {
		return err
	}
	at, ok := name.ip()
	hasTCPPort := ok && at.Port() != 0 && s.kind == unix.SOCK_STREAM
	if hasTCPPort && h.sharesWithOutside(at, h.judge.layer.innermost()) {
		return unix.EADDRINUSE
	}
	if err := unix.Listen(s.fd, backlog); err != nil {
		return err
	}
	h.recordListener(cookie)
	return nil
}

func (h *socketHandler) recordListener(cookie uint64) {
	t := h.tcp
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.listeners == nil {
		t.listeners = map[uint64]*layer{}
	}
	if len(t.listeners) >= max(t.limit, pruneAt) {
		if live, err := h.diag.TCPListeners(0); err == nil {
			alive := make(map[uint64]bool, len(live))
			for _, l := range live {
				alive[l.Cookie] = true
			}
			maps.DeleteFunc(t.listeners, func(cookie uint64, _ *layer) bool { return !alive[cookie] })
		}
		t.limit = 2 * len(t.listeners)
	}
	t.listeners[cookie] = h.judge.layer
}

// listener returns who made a listener, or nil for the host.
func (t *tcpSockets) listener(cookie uint64) *layer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listeners[cookie]
}

// judgeIP returns the address to connect to, or nil if there is nothing to do.
// The caller knows the socket by number.
func (h *socketHandler) judgeIP(s socket, a address, number int) (address, error) {
	switch to, _ := a.ip(); {
	case h.openNetwork() && to.Addr().Unmap() == localhost() && h.judge.layer.hasProxyAt(to.Port()):
		return a, h.tcp.recordClient(s) // it is there for credentials
	case h.openNetwork(), a.family() == unix.AF_UNSPEC && s.kind == unix.SOCK_STREAM:
		return a, nil
	case a.family() == unix.AF_UNSPEC:
		return nil, h.disconnectUDP(s, a)
	}
	to, ok := a.destination()
	if !ok {
		if a.family() == unix.AF_INET || a.family() == unix.AF_INET6 || len(a) < unix.SizeofSockaddrInet4 {
			return nil, unix.EINVAL
		}
		return nil, unix.EAFNOSUPPORT
	}
	if err := h.confineIP(s); err != nil {
		return nil, err
	}
	if s.kind == unix.SOCK_STREAM {
		return a, h.judgeTCP(s, a, to)
	}
	q := policy.Request{Op: policy.SendUDP, Addr: to.Addr(), Port: to.Port()}
	if conf, ok := h.deniedNameServer(q); ok {
		return nil, h.overhearLookup(s, number, conf)
	}
	if to.Addr().IsLoopback() && h.closesLoopback() {
		return nil, h.connectLoopbackUDP(s, a, q)
	}
	err := h.judge.may(q)
	if isDenial(err) && h.isRouteProbe(to) {
		return nil, unix.EACCES // not worth a line
	}
	return a, err
}

// isRouteProbe reports a UDP connection on which nothing is likely to be sent.
func (h *socketHandler) isRouteProbe(to netip.AddrPort) bool {
	return slices.Contains(routeProbes[:], to.Port()) || (h.closesHostsUDP() && isOnHost(to.Addr()))
}

// routeProbes are the ports to which programs connect a UDP socket only to learn
// their own address: glibc's, the common idiom's and musl's.
var routeProbes = [...]uint16{0, 80, 65535}

// disconnectUDP puts back the pin, which disconnecting undoes. In between, a
// filter that the command cannot take off drops whatever arrives.
func (h *socketHandler) disconnectUDP(s socket, a address) error {
	defer h.pathMu.lock()()
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	if err := unix.SetsockoptSockFprog(s.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll); err != nil {
		return err
	}
	errno := a.apply(unix.SYS_CONNECT, s.fd)
	if err := h.confineIP(s); err != nil {
		return err
	}
	return cmp.Or(unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0), asError(errno))
}

// judgeTCP judges a connection to the address a, which leads to to.
func (h *socketHandler) judgeTCP(s socket, a address, to netip.AddrPort) error {
	var owners []*sandbox
	for _, box := range h.judge.layer.sandboxes {
		if box.proxyPort != 0 && to == netip.AddrPortFrom(localhost(), box.proxyPort) {
			if err := h.tcp.recordClient(s); err != nil || !h.judge.layer.nested() {
				return err
			}
			owners = append(owners, box)
		}
	}
	owns := func(box *sandbox) bool { return slices.Contains(owners, box) }
	q := policy.Request{Op: policy.ConnectTCP, Addr: to.Addr(), Port: to.Port()}
	if h.judge.decide(q).Allowed || (!to.Addr().IsLoopback() && !isOnHost(to.Addr())) {
		return h.judge.may(q)
	}
	unlock := h.pathMu.rlock()
	cookie, err := h.diag.FindTCP(to, netip.AddrPortFrom(to.Addr(), 0))
	for _, box := range h.judge.layer.sandboxes {
		if err == nil && h.tcp.listener(cookie).in(box) && !h.sharesWithOutside(to, box) {
			owners = append(owners, box)
		}
	}
	if owns(h.judge.layer.innermost()) && to.Addr().Is6() && !to.Addr().IsLoopback() {
		// IPv6 has no route to it on loopback, but a wildcard server is on ::1 too.
		to = netip.AddrPortFrom(netip.IPv6Loopback(), to.Port())
		same, _ := h.diag.FindTCP(to, netip.AddrPortFrom(to.Addr(), 0))
		if same == cookie && !h.sharesWithOutside(to, h.judge.layer.innermost()) {
			copy(a[8:], to.Addr().AsSlice())
		}
	}
	unlock()
	if err == unix.ENOENT {
		// A server may yet appear on that port, but never on port 0. The kernel
		// refuses it in its own way, which is later for a non-blocking socket.
		a.clearPort()
		return nil
	}
	return h.judge.mayOwning(q, owns)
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

// claimClient reports, once, whether the connection from client to proxy was recorded.
func (t *tcpSockets) claimClient(client, proxy netip.AddrPort) bool {
	var diag sockdiag.Conn
	defer diag.Close()
	cookie, err := diag.FindTCP(client, proxy)
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.clients, cookie)
	return err == nil && t.clients[cookie]
}
