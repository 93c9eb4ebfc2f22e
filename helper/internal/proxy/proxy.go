// Package proxy enforces a list of host names. One port speaks CONNECT, plain
// HTTP and SOCKS5, and leads only to what the policy allows.
//
// It does not look inside a tunnel, but for the server name in the first TLS
// hello to port 443. An allowed host that also serves other sites can still be
// asked for them there. The exception is a host that a credential is bound to,
// whose TLS ends here. Making the proxy the only way out is the caller's job.
package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/toolconfig"
)

// The limits of a Server.
const (
	// maxConnections is how many clients are served at once. More get a 503.
	maxConnections = 4096
	// maxHeaderBytes bounds the head of a request or response, and a TLS hello.
	maxHeaderBytes = 64 << 10
	// headerTimeout bounds the time that a client takes to send one of those.
	headerTimeout = 30 * time.Second
	// dialTimeout bounds a lookup, an attempt to connect, and an upstream proxy's greeting.
	dialTimeout = 30 * time.Second
	// idleTimeout ends a connection on which nothing has moved either way.
	// Model APIs may be silent for ten minutes before they answer.
	idleTimeout = 15 * time.Minute
)

// Config sets up a Server. Its functions are called from many goroutines.
type Config struct {
	// Decide judges a request. It may block.
	Decide func(policy.Request) policy.Decision
	// Refused, if set, hears of the tunnels that the proxy ends without asking
	// Decide, since their clients cannot be told why.
	Refused func(policy.Request, policy.Decision)
	// Env is the helper's environment. Its http_proxy, https_proxy, all_proxy
	// and no_proxy, in either case, name the upstream proxy.
	Env []string
	// Credentials are put into requests to their hosts. Env has their values.
	Credentials []policy.Credential
	// Logins are put into the requests to their hosts that only read.
	Logins []toolconfig.Login
	// Authorities are certificates in PEM that vouch for hosts, beside the system's.
	Authorities string
	// Resolve looks a name up. It defaults to the system's resolver.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial opens a TCP connection. It defaults to the system's dialer.
	Dial func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
}

// Server is a proxy for one run.
type Server struct {
	config  Config
	proxies upstreamProxies
	// authority is set if there are credentials.
	credentials []credential
	authority   *authority
	// roots vouch for the hosts that get them. Nil means the system's.
	roots     *x509.CertPool
	findRoots sync.Once
	// clients and splices hold a token for each one that is under way.
	clients, splices           chan struct{}
	headerTimeout, idleTimeout time.Duration
	interfaceAddrs             func() ([]net.Addr, error)

	ctx       context.Context
	cancel    context.CancelFunc
	mu        sync.Mutex
	listeners []net.Listener
}

// New returns a Server, or an error if the upstream proxy or a credential in config.Env is unusable.
func New(config Config) (*Server, error) {
	if config.Decide == nil {
		return nil, errors.New("the proxy has no policy to enforce: set Decide")
	}
	proxies, err := parseUpstreamProxies(config.Env)
	if err != nil {
		return nil, err
	}
	if config.Resolve == nil {
		config.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if config.Dial == nil {
		config.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
		}
	}
	s := &Server{
		config: config, proxies: proxies,
		clients: make(chan struct{}, maxConnections), splices: make(chan struct{}, maxSplices),
		headerTimeout: headerTimeout, idleTimeout: idleTimeout, interfaceAddrs: net.InterfaceAddrs,
	}
	s.credentials, err = newCredentials(config.Credentials, config.Env)
	if s.credentials = append(s.credentials, loginCredentials(config.Logins)...); err == nil && len(s.credentials) > 0 {
		s.authority, err = newAuthority()
	}
	if err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// Serve answers the clients of l, and closes l when it returns. After Close it
// returns nil.
func (s *Server) Serve(l net.Listener) error {
	defer shut(l)
	s.mu.Lock()
	s.listeners = append(s.listeners, l)
	s.mu.Unlock()
	for s.ctx.Err() == nil {
		conn, err := l.Accept()
		var errno syscall.Errno
		switch {
		case err == nil:
			s.admit(conn)
		case errors.As(err, &errno) && isShortage(errno):
			time.Sleep(10 * time.Millisecond) // descriptors come back as clients leave
		case s.ctx.Err() == nil:
			return fmt.Errorf("the proxy stopped: %w", err)
		}
	}
	return nil
}

func (s *Server) admit(conn net.Conn) {
	select {
	case s.clients <- struct{}{}:
		go func() {
			defer func() { <-s.clients }()
			s.serve(conn)
		}()
	default:
		answer(conn, "", refuse(http.StatusServiceUnavailable, "the proxy serves at most %d connections at once: close some", cap(s.clients)))
		closeWrite(conn)
		shut(conn)
	}
}

// Close closes the listeners and ends every connection. It does not wait for a
// call of Decide that is blocked.
func (s *Server) Close() error {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners {
		shut(l)
	}
	s.listeners = nil
	return nil
}

// session is one client's connection, with those made on its behalf.
type session struct {
	*Server
	// ctx closes them all when it ends.
	ctx    context.Context
	idle   *time.Timer
	client *peer
	// keepAlive is the connection that served the last plain request.
	keepAlive *upstream
	// within has an injector if the client speaks inside TLS that ends here.
	within interception
}

func (s *Server) serve(conn net.Conn) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	c := &session{Server: s, ctx: ctx, idle: time.AfterFunc(s.idleTimeout, cancel)}
	defer c.idle.Stop()
	c.client = c.newPeer(conn)
	switch first, err := c.client.in.Peek(1); {
	case err != nil:
	case first[0] == socksVersion:
		c.serveSOCKS()
	case first[0] < '\n' || first[0] == tlsHandshake:
		answer(conn, "", refuse(http.StatusBadRequest, "the proxy speaks HTTP and SOCKS5: name it as http://%s", conn.LocalAddr()))
	default:
		c.serveHTTP()
	}
	c.client.hangUp()
}

// isShortage reports an error of accept(2) that passes by itself.
func isShortage(errno syscall.Errno) bool {
	return errno.Temporary() || errno == syscall.ENOBUFS || errno == syscall.ENOMEM
}
