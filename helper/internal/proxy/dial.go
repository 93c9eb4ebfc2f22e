package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/allowlist"
)

// attemptDelay is how long an address is tried alone before the next one joins:
// the Connection Attempt Delay of Happy Eyeballs (RFC 8305).
const attemptDelay = 250 * time.Millisecond

// target is where a client wants to go. Its host is a result of allowlist.ParseHost.
type target struct {
	host string
	port uint16
}

func parseTarget(host, port string) (target, error) {
	name, err := allowlist.ParseHost(host)
	if err != nil {
		return target{}, refuse(http.StatusBadRequest, "%v", err)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return target{}, refuse(http.StatusBadRequest, "%q is not a port", port)
	}
	return target{name, uint16(number)}, nil
}

func (t target) String() string { return t.request().Target() }

func (t target) request() policy.Request {
	return policy.Request{Op: policy.ConnectProxy, Host: t.host, Port: t.port}
}

// addr is valid if the host is an address, not a name.
func (t target) addr() netip.Addr {
	addr, _ := netip.ParseAddr(t.host)
	return addr
}

func (c *session) judge(q policy.Request) error {
	if d := c.config.Decide(q); !d.Allowed {
		return denied(q, d)
	}
	return nil
}

// open returns a stream to t, whose name has been judged, by way of via if that is set.
func (c *session) open(t target, via *upstreamProxy) (*peer, error) {
	if via != nil {
		return c.tunnelVia(via, t)
	}
	addrs, err := c.resolve(t)
	if err != nil {
		return nil, err
	}
	groups, err := c.candidates(t, addrs)
	if err != nil {
		return nil, err
	}
	var denial, failure error
	for _, group := range groups {
		var allowed []netip.Addr
		for _, q := range group {
			if err := c.judge(q); err != nil {
				denial = cmp.Or(denial, err)
			} else {
				allowed = append(allowed, q.Addr)
			}
		}
		if len(allowed) > 0 {
			conn, err := c.dialAny(allowed, t.port)
			if err == nil {
				return c.newPeer(conn), nil
			}
			failure = cmp.Or(failure, fmt.Errorf("cannot reach %s: %w", t, err))
		}
	}
	return nil, cmp.Or(failure, denial)
}

// resolve returns at least one address, or an error.
func (c *session) resolve(t target) ([]netip.Addr, error) {
	if addr := t.addr(); addr.IsValid() {
		return []netip.Addr{addr}, nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	defer cancel()
	found, err := c.config.Resolve(ctx, t.host)
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(dns.Err) // the rest names the host's resolver
	}
	if err != nil {
		return nil, fmt.Errorf("cannot resolve %s: %w", t.host, err)
	}
	var addrs []netip.Addr
	for _, addr := range found {
		// To Decide, a request with no address asks about the name alone.
		if addr = addr.Unmap(); addr.IsValid() && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, fmt.Errorf("cannot resolve %s: it has no address", t.host)
	}
	return addrs, nil
}

// candidates groups the addresses in the order in which to try them: all public
// ones, then each other one alone, IPv4 first. So an address that is likely to be
// denied is not asked about, and not reported, while another one serves.
func (c *session) candidates(t target, addrs []netip.Addr) ([][]policy.Request, error) {
	own, err := c.interfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether %s is this machine: %w", t.host, err)
	}
	var public []policy.Request
	var inner4, inner6 [][]policy.Request
	for _, addr := range addrs {
		q := t.request()
		q.Addr = addr
		q.OnHost = slices.ContainsFunc(own, func(a net.Addr) bool {
			ip, ok := a.(*net.IPNet)
			return ok && ip.IP.Equal(addr.AsSlice())
		})
		switch {
		case q.Inner() == "":
			public = append(public, q)
		case addr.Is4():
			inner4 = append(inner4, []policy.Request{q})
		default:
			inner6 = append(inner6, []policy.Request{q})
		}
	}
	return slices.Concat([][]policy.Request{public}, inner4, inner6), nil
}

// dialAny returns the first connection to be made. Attempts overlap, since a
// network with broken IPv6 often drops packets without a word.
func (c *session) dialAny(addrs []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	defer cancel()
	type result struct {
		conn net.Conn
		err  error
	}
	results, done := make(chan result), make(chan struct{})
	defer close(done)
	var failure error
	for pending := 0; pending > 0 || len(addrs) > 0; {
		var next <-chan time.Time
		if len(addrs) > 0 {
			go func(addr netip.Addr) {
				conn, err := c.config.Dial(ctx, netip.AddrPortFrom(addr, port))
				select {
				case results <- result{conn, err}:
				case <-done:
					if err == nil {
						shut(conn)
					}
				}
			}(addrs[0])
			addrs, pending, next = addrs[1:], pending+1, time.After(attemptDelay)
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.conn, nil
			}
			failure, pending = cmp.Or(failure, r.err), pending-1
		case <-next:
		}
	}
	return nil, failure
}

func (c *session) handshake(conn *tls.Conn, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	return conn.HandshakeContext(ctx)
}
