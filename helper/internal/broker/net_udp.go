//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/sockdiag"
	"github.com/sbx/sbx/policy"
)

// The command's UDP sockets may reach each other, and no port of the host's.
//
// A datagram goes to whoever has the port when it is sent, and a connected socket
// sends without the broker. So a port that the command sends to is reserved: the broker
// binds a socket of its own to it, on a device that does not exist. That one receives
// nothing, and its bind conflicts with every socket that is bound to no device, but
// not with the command's, which are bound to loopback. See SO_BINDTODEVICE in socket(7).
// Sockets of others on that device are found with sock_diag(7).

const (
	noDevice = math.MaxInt32
	// reserveFor is how often reservations end that no socket is connected to.
	reserveFor = time.Second
)

// udpSockets knows the command's UDP sockets by their cookie, and the reserved ports.
type udpSockets struct {
	// mu is held from the look at a port until a socket is connected to it.
	mu       sync.Mutex
	users    map[uint64]*udpUser
	limit    int
	reserved map[uint16]*reservation
	sweeping bool
	// sharedTables is set once two processes may have one descriptor table.
	sharedTables atomic.Bool
}

// udpUser is who made a socket, or first used it.
type udpUser struct {
	layer *layer
	// old is set once the socket has had the time to show in a listing.
	old bool
}

type reservation struct {
	fd int
	// ownFor is the layer for which the port was last found to be the command's alone.
	ownFor *layer
	// used is set by each use, and gives it another reserveFor.
	used bool
}

// closesLoopback reports whether UDP may reach only the command's own sockets.
func (h *socketHandler) closesLoopback() bool {
	return !h.judge.decide(policy.Request{Op: policy.SendUDP, Addr: netip.IPv6Loopback()}).Allowed
}

// recordUDP comes before each call that can give the socket a port.
func (h *socketHandler) recordUDP(s socket) {
	cookie, err := s.cookie()
	u := h.udp
	u.mu.Lock()
	defer u.mu.Unlock()
	if err != nil {
		return
	} else if user := u.users[cookie]; user != nil {
		user.old = false
		return
	}
	if u.users == nil {
		u.users, u.reserved = map[uint64]*udpUser{}, map[uint16]*reservation{}
	}
	if len(u.users) >= max(u.limit, pruneAt) {
		u.prune(&h.diag)
	}
	u.users[cookie] = &udpUser{layer: h.judge.layer}
}

func (u *udpSockets) prune(diag *sockdiag.Conn) {
	if live, err := diag.UDPSockets(0); err == nil {
		alive := make(map[uint64]bool, len(live))
		for _, s := range live {
			alive[s.Cookie] = true
		}
		maps.DeleteFunc(u.users, func(cookie uint64, user *udpUser) bool {
			dead := user.old && !alive[cookie]
			user.old = true
			return dead
		})
	}
	u.limit = len(u.users) + max(pruneAt, len(u.users)/4)
}

// usersOf returns who has each socket on a port, with nil for the host. mu must be held.
func (h *socketHandler) usersOf(port uint16) (users []*layer) {
	sockets, err := h.diag.UDPSockets(port)
	if err != nil {
		return []*layer{nil}
	}
	for _, s := range sockets {
		if s.Device == noDevice {
			continue // a reservation, which receives nothing
		}
		if user := h.udp.users[s.Cookie]; user != nil {
			users = append(users, user.layer)
		} else {
			users = append(users, nil)
		}
	}
	return users
}

// udpTaken keeps a socket from taking an outside service's datagrams by SO_REUSEADDR,
// or those of another run, which has reserved the port.
func (h *socketHandler) udpTaken(port uint16) bool {
	h.udp.mu.Lock()
	defer h.udp.mu.Unlock()
	sockets, err := h.diag.UDPSockets(port)
	return err != nil || slices.ContainsFunc(sockets, func(s sockdiag.Socket) bool {
		if user := h.udp.users[s.Cookie]; user != nil {
			return !user.layer.in(h.judge.layer.innermost())
		}
		return s.Device != noDevice || h.udp.reserved[port] == nil
	})
}

var (
	errNobody     = errors.New("the port has no socket")
	errUnreserved = errors.New("the port has no socket, and cannot be reserved")
)

// reachUDP judges datagrams to a closed loopback. With connect it also connects the
// socket, and then to a port with no socket yet as well.
func (h *socketHandler) reachUDP(q policy.Request, connect func() error) error {
	u := h.udp
	u.mu.Lock()
	defer u.mu.Unlock()
	r := u.reserved[q.Port]
	if r == nil || r.ownFor != h.judge.layer {
		users := h.usersOf(q.Port)
		if len(users) == 0 && connect == nil {
			return errNobody
		}
		if r == nil && !slices.Contains(users, nil) {
			var err error
			// It may be privileged, or reserved by another run.
			if r, err = h.reserve(q.Port); err != nil && len(users) == 0 {
				return errUnreserved
			} else if err != nil && err != unix.EADDRINUSE {
				return err
			}
		}
		owns := func(s *sandbox) bool {
			return r != nil && !slices.ContainsFunc(users, func(l *layer) bool { return !l.in(s) })
		}
		if err := h.judge.mayOwning(q, owns); err != nil {
			return err
		}
	}
	if r != nil {
		r.ownFor, r.used = h.judge.layer, true
	}
	if connect == nil {
		return nil
	}
	return connect()
}

// reserve gives EADDRINUSE if a program outside has the port. mu must be held.
func (h *socketHandler) reserve(port uint16) (*reservation, error) {
	var wildcard unix.Sockaddr = &unix.SockaddrInet6{Port: int(port)}
	fd, err := h.caller.Hold(unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	switch err {
	case unix.EAFNOSUPPORT:
		wildcard = &unix.SockaddrInet4{Port: int(port)}
		fd, err = h.caller.Hold(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	case nil:
		err = unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 0)
	}
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, noDevice)
	}
	if err == nil {
		err = unix.Bind(fd, wildcard)
	}
	if err != nil {
		return nil, err
	}
	h.caller.Disown(fd)
	r, u := &reservation{fd: fd, used: true}, h.udp
	if u.reserved[port] = r; !u.sweeping {
		u.sweeping = true
		time.AfterFunc(reserveFor, u.sweep)
	}
	return r, nil
}

// sweep ends the reservations that are of no more use, and has the others looked at anew.
func (u *udpSockets) sweep() {
	var diag sockdiag.Conn
	defer diag.Close()
	u.mu.Lock()
	defer u.mu.Unlock()
	live, err := diag.UDPSockets(0)
	connected := map[uint16]bool{}
	for _, s := range live {
		connected[s.PeerPort] = connected[s.PeerPort] || u.users[s.Cookie] != nil
	}
	for port, r := range u.reserved {
		if err == nil && !r.used && !connected[port] {
			_ = unix.Close(r.fd)
			delete(u.reserved, port)
		}
		r.ownFor, r.used = nil, false
	}
	if u.sweeping = len(u.reserved) > 0; u.sweeping {
		time.AfterFunc(reserveFor, u.sweep)
	}
}

// connectLoopbackUDP connects a socket to a loopback address that the policy does not open.
func (h *socketHandler) connectLoopbackUDP(s socket, a address, q policy.Request) error {
	connect := func() error { return h.apply(unix.SYS_CONNECT, s, a) }
	if !h.mutesUDP() && !h.isSortingProbe(q) {
		if err := h.reachUDP(q, connect); !errors.Is(err, errUnreserved) {
			return err
		}
	}
	if err := mute(s); err != nil {
		return err
	}
	return connect()
}

// isSortingProbe reports a connection that a resolver is likely to have made only to sort
// its results. Go's takes the DNS port, and glibc's that of the TCP service which is wanted.
func (h *socketHandler) isSortingProbe(q policy.Request) bool {
	if q.Port == dnsPort || slices.Contains(routeProbes[:], q.Port) {
		return true
	}
	if _, err := h.diag.FindTCP(netip.AddrPortFrom(q.Addr, q.Port), netip.AddrPortFrom(q.Addr, 0)); err != nil {
		return false
	}
	h.udp.mu.Lock()
	defer h.udp.mu.Unlock()
	users := h.usersOf(q.Port)
	q.Op = policy.ConnectTCP
	return len(users) == 0 || slices.Contains(users, nil) && h.judge.decide(q).Allowed
}

// mute keeps a socket from sending, for good. It takes effect despite ENOTCONN.
func mute(s socket) error {
	if err := unix.Shutdown(s.fd, unix.SHUT_WR); err != unix.ENOTCONN {
		return err
	}
	return nil
}
