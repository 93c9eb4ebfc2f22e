package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/resolve"
)

const (
	// publicAddr and ownAddr are documentation addresses. Like every address
	// in these tests, they reach only the rig's dialer.
	publicAddr = "203.0.113.7"
	ownAddr    = "198.51.100.9"
	patience   = 20 * time.Second
)

// rig is a proxy with a real policy, whose every dial leads to one loopback server.
type rig struct {
	*Server
	t    testing.TB
	addr string

	mu  sync.Mutex
	log map[string][]string
}

type setup struct {
	allow, env []string
	// dns overrides publicAddr as the answer for a name.
	dns    map[string]string
	origin string
	adjust func(*Server)
}

func start(t testing.TB, s setup) *rig {
	t.Helper()
	resolved, err := resolve.Resolve(policy.Policy{AllowHosts: s.allow}, resolve.Host{
		OS: "linux", Workspace: t.TempDir(), Scratch: t.TempDir(), Env: []string{"HOME=" + t.TempDir()},
	})
	must(t, err)
	r := &rig{t: t, log: map[string][]string{}}
	r.Server, err = New(Config{
		Env: s.env,
		Decide: func(q policy.Request) policy.Decision {
			d := resolved.Decide(q)
			if !d.Allowed {
				r.note("denied", d.Value)
			}
			return d
		},
		Refused: func(q policy.Request, _ policy.Decision) { r.note("refused", q.Target()) },
		Resolve: func(_ context.Context, host string) (addrs []netip.Addr, _ error) {
			r.note("resolved", host)
			answer, ok := s.dns[host]
			if !ok {
				answer = publicAddr
			}
			for addr := range strings.FieldsSeq(answer) {
				addrs = append(addrs, netip.MustParseAddr(addr))
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, addr netip.AddrPort) (net.Conn, error) {
			r.note("dialed", addr.String())
			return net.Dial("tcp", s.origin)
		},
	})
	must(t, err)
	r.interfaceAddrs = func() ([]net.Addr, error) { return []net.Addr{&net.IPNet{IP: net.ParseIP(ownAddr)}}, nil }
	if s.adjust != nil {
		s.adjust(r.Server)
	}
	l := listen(t)
	r.addr = l.Addr().String()
	served := make(chan error)
	go func() { served <- r.Serve(l) }()
	t.Cleanup(func() {
		must(t, r.Close())
		must(t, <-served)
	})
	return r
}

func (r *rig) note(kind, what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log[kind] = append(r.log[kind], what)
}

// saw checks all that was "denied", "refused", "resolved" or "dialed" so far.
func (r *rig) saw(kind string, want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.log[kind], want) {
		r.t.Errorf("%s %q, want %q", kind, r.log[kind], want)
	}
}

func (r *rig) httpClient(scheme string) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: scheme, Host: r.addr})}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

// wire is either end of a connection, spoken byte by byte.
type wire struct {
	*net.TCPConn
	t  testing.TB
	in *bufio.Reader
}

func newWire(t testing.TB, conn net.Conn) *wire {
	t.Cleanup(func() { shut(conn) })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &wire{conn.(*net.TCPConn), t, bufio.NewReader(conn)}
}

func dial(t testing.TB, addr string) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	return newWire(t, conn)
}

func accept(t testing.TB, l *net.TCPListener) *wire {
	t.Helper()
	must(t, l.SetDeadline(time.Now().Add(patience)))
	conn, err := l.Accept()
	must(t, err)
	return newWire(t, conn)
}

func (r *rig) send(text string) *wire { return dial(r.t, r.addr).send(text) }

const established = "HTTP/1.1 200 OK\r\n\r\n"

func connect(to string) string { return "CONNECT " + to + " HTTP/1.1\r\n\r\n" }
func get(url string) string    { return "GET " + url + " HTTP/1.1\r\n\r\n" }

func (r *rig) connect(to string) *wire {
	r.t.Helper()
	return r.send(connect(to)).expect(established)
}

func (w *wire) send(text string) *wire {
	w.t.Helper()
	_, err := w.Write([]byte(text))
	must(w.t, err)
	return w
}

func (w *wire) expect(want string) *wire {
	w.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(w.in, got); string(got[:n]) != want {
		w.t.Fatalf("read %.300q (%v), want %.300q", got[:n], err, want)
	}
	return w
}

func (w *wire) rest() string {
	w.t.Helper()
	rest, err := io.ReadAll(w.in)
	must(w.t, err)
	return string(rest)
}

func (w *wire) expectEnd() {
	w.t.Helper()
	if rest := w.rest(); rest != "" {
		w.t.Fatalf("read %.300q, want the end", rest)
	}
}

// response checks the status of the next response, and returns its body.
func (w *wire) response(status int) string {
	w.t.Helper()
	resp, err := http.ReadResponse(w.in, nil)
	must(w.t, err)
	defer shut(resp.Body)
	body, err := io.ReadAll(resp.Body)
	must(w.t, err)
	if resp.StatusCode != status {
		w.t.Fatalf("got %s %q, want %d", resp.Status, body, status)
	}
	return string(body)
}

func listen(t testing.TB) *net.TCPListener {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { shut(l) })
	return l
}

// scripted returns a rig whose server the test itself plays.
func scripted(t testing.TB, s setup) (*rig, *net.TCPListener) {
	l := listen(t)
	s.origin = l.Addr().String()
	if s.allow == nil {
		s.allow = []string{"a.test"}
	}
	return start(t, s), l
}

func web(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func sayHost(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
