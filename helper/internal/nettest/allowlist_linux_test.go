package nettest

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// proxyAddress is where the sandbox's environment says that the proxy is.
func proxyAddress() string { return strings.TrimPrefix(os.Getenv("http_proxy"), "http://") }

// fetch asks the proxy, if there is one, even for a loopback address.
func fetch(address string) (*http.Response, error) {
	var transport http.Transport
	if proxyAddress() != "" {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: cmp.Or(os.Getenv("SCHEME"), "http"), Host: proxyAddress()})
	}
	return transport.RoundTrip(must(http.NewRequest(http.MethodGet, address, nil)))
}

func get(a []string) (string, error) {
	res, err := fetch(a[0])
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	body := strings.TrimSpace(string(must(io.ReadAll(res.Body))))
	if res.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%d %s", res.StatusCode, body)
	}
	return body, nil
}

// bufferedConn reads what follows the answer to a CONNECT.
type bufferedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func tunnel(proxy, target string) (net.Conn, error) {
	conn, err := net.Dial("tcp", proxy)
	if err != nil {
		return nil, err
	}
	in := bufio.NewReader(conn)
	_, _ = fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target)
	res, err := http.ReadResponse(in, &http.Request{Method: http.MethodConnect})
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d", res.StatusCode)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return bufferedConn{conn, in}, nil
}

// connectThrough reads from a tunnel, or starts TLS in it with the server name a[1].
func connectThrough(a []string) (string, error) {
	conn, err := tunnel(proxyAddress(), a[0])
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if len(a) > 1 {
		return "", tls.Client(conn, &tls.Config{ServerName: a[1]}).Handshake()
	}
	text, err := io.ReadAll(conn)
	return string(text), err
}

// site serves HTTP on an address, and records each request.
type site struct {
	addr string
	mu   sync.Mutex
	seen []string
}

func serveHTTP(t testing.TB, addr string, handler http.HandlerFunc) *site {
	t.Helper()
	l := listen(t, "tcp", addr)
	s := &site{addr: l.Addr().String()}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen, strings.TrimSpace(req.Host+" "+req.Header.Get("Proxy-Authorization")))
		s.mu.Unlock()
		handler(w, req)
	})}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return s
}

func (s *site) saw(t testing.TB, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.seen, want) {
		t.Errorf("%s saw %q, want %q", s.addr, s.seen, want)
	}
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, greeting) }

func TestAllowlistOpensOnlyWhatItNames(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		listed, other, raw := serveHTTP(t, "127.0.0.1:0", hello), serveHTTP(t, "127.0.0.1:0", hello), serve(t, "tcp", "127.0.0.1:0")
		flags := "--allow-host " + listed.addr + " --allow-host " + raw.addr
		r.act(flags, "get", "http://"+listed.addr).prints(greeting).says("")
		r.act(flags+" --env SCHEME=socks5", "get", "http://"+listed.addr).prints(greeting)
		r.act(flags, "connect", raw.addr).prints(greeting)

		line := fmt.Sprintf("sbx: denied connect %[1]s: not on the allowlist (allow with --allow-host %[1]s)", other.addr)
		refused := r.act(flags, "get", "http://"+other.addr)
		refused.says(line)
		if !strings.HasPrefix(refused.out, "403 ") || !strings.Contains(refused.out, "--allow-host "+other.addr) {
			t.Errorf("the refusal does not name the host and the flag: %q", refused.out)
		}
		r.act(flags, "connect", other.addr).prints("status 403").says(line)
		r.act(flags+" --env SCHEME=socks5", "get", "http://"+other.addr).says(line)
		other.saw(t)
	})
}

func TestAllowlistByName(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		var web *site
		var secure *service
		r.neighbour()(func() { web, secure = serveHTTP(t, far[0]+":80", hello), serve(t, "tcp", far[0]+":443") })
		inner, dns := serveHTTP(t, "127.0.0.1:80", hello), openMailbox(t, "udp", "127.0.0.1:53")
		r.replace("/etc/resolv.conf", "nameserver 127.0.0.1\n")
		r.replace("/etc/hosts", far[0]+" a.pkg.test pkg.test\n127.0.0.1 inner.pkg.test\n")
		const flags = "--allow-host *.pkg.test"

		r.act(flags, "get", "http://a.pkg.test").prints(greeting)
		r.act(flags, "get", "http://pkg.test").says("sbx: denied connect pkg.test:80: not on the allowlist (allow with --allow-host pkg.test)")
		r.act(flags, "connect", "a.pkg.test:22").prints("status 403")
		r.act(flags, "connect", "secret.other.test:443").prints("status 403")
		r.act(flags, "get", "http://inner.pkg.test").
			says("sbx: denied connect inner.pkg.test:80: it resolves to 127.0.0.1 (loopback) (allow with --allow-host 127.0.0.1)")
		r.act(flags, "dial", "tcp", "a.pkg.test:443").prints("EACCES").
			says("sbx: denied connect " + far[0] + ":443: only the proxy leads out, and the program did not use it")
		web.saw(t, "a.pkg.test")
		inner.saw(t)
		secure.wasReached(t, 0)
		dns.holds(t, 0)
		r.act(flags+" --allow-host 127.0.0.1", "get", "http://inner.pkg.test").prints(greeting)
	})
}

func TestForeignServerNameEndsTheTunnel(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.isolate()
		l := listen(t, "tcp", "127.0.0.1:443")
		received := make(chan []byte, 1)
		go func() {
			if conn, err := l.Accept(); err == nil {
				data, _ := io.ReadAll(conn)
				received <- data
				_ = conn.Close()
			}
		}()
		r.act("--allow-host 127.0.0.1", "connect", "127.0.0.1:443", "other.test").
			says("sbx: denied connect other.test:443: not on the allowlist (allow with --allow-host other.test)")
		if !t.Failed() && len(<-received) > 0 {
			t.Error("the hello reached the server")
		}
	})
}

func TestNextHopGetsThePasswordAndTheCommandDoesNot(t *testing.T) {
	const password = "fake-password"
	eachRig(t, func(t *testing.T, r *rig) {
		hop := serveHTTP(t, "127.0.0.1:0", hello)
		for _, name := range []string{"http_proxy", "HTTPS_PROXY", "ALL_PROXY", "npm_config_proxy"} {
			r.env = append(r.env, name+"=http://me:"+password+"@"+hop.addr)
		}
		const flags = "--allow-host a.test"
		r.act(flags, "get", "http://a.test").prints(greeting)
		r.act(flags, "get", "http://b.test").says("sbx: denied connect b.test:80: not on the allowlist (allow with --allow-host b.test)")
		r.act(flags, "dial", "tcp", hop.addr).prints("EACCES")
		hop.saw(t, "a.test Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+password)))

		got := r.run(flags, "sh", "-c", "env; cat /proc/$PPID/cmdline /proc/$PPID/environ")
		if !strings.Contains(got.out, "http_proxy=http://127.0.0.1:") || strings.Contains(got.out+got.err, password) {
			t.Errorf("the command saw:\n%s\n%s", got.out, got.err)
		}
	})
}

func TestOtherProgramsCannotUseTheProxy(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		s := serve(t, "tcp", "127.0.0.1:0")
		cmd := r.command("--allow-host "+s.addr, append([]string{"sh", "-c", `echo ${http_proxy#http://}; read _; "$@"`, "-"}, r.self("connect", s.addr)...)...)
		in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
		check(cmd.Start())
		proxy := strings.TrimSpace(must(out.ReadString('\n')))
		if conn, err := tunnel(proxy, s.addr); err == nil {
			_ = conn.Close()
			t.Error("a program outside got a tunnel")
		}
		r.act("--allow-host "+s.addr, "dial", "tcp", proxy).prints("EACCES")
		s.wasReached(t, 0)
		check(in.Close())
		if got := string(must(io.ReadAll(out))); cmd.Wait() != nil || got != greeting+"\n" {
			t.Errorf("the command itself got %q", got)
		}
	})
}

func TestProxyRunsOnlyForAnAllowlist(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.isolate()
		for flags, want := range map[string]string{"": "0", "--net": "0", "--allow-localhost": "0", "--allow-host a.test": "1 set"} {
			r.run(flags, "sh", "-c", `echo $(cat /proc/net/tcp* | grep -c ' 0A ') ${http_proxy:+set}`).prints(want)
		}
	})
}

func TestRefusals(t *testing.T) {
	r := newRig(t, currentUser())
	refused := func(got result, cause string) {
		t.Helper()
		if got.status != 125 || got.out != "" || !strings.HasPrefix(got.err, "sbx: ") || strings.Contains(got.err, "\n") || !strings.Contains(got.err, cause) {
			t.Errorf("%s\nstatus %d, printed %q, said %q, want a refusal with %q", got.what, got.status, got.out, got.err, cause)
		}
	}
	for _, pattern := range []string{"*", "a.*.test", "http://a.test", "a.test:0", "a.test:65536", "a..test", "127.1", "bücher.test", "*.127.0.0.1"} {
		refused(r.run("--allow-host "+pattern, "echo", "ran"), pattern)
	}
	refused(r.run("--allow-port 65536", "echo", "ran"), "65536")
	refused(r.run("--allow-host a.test --policy full-access", "echo", "ran"), "full-access")
	refused(r.finish(r.Sbx("sandbox-exec", "--sandbox-policy-cwd", r.Workspace, "--sandbox-policy",
		`{"type":"read_only","network_allowlist":[{"domain":"a.test","port":53,"protocol":"udp"}]}`, "--", "echo", "ran")), "udp")

	r.env = []string{"https_proxy=gopher://me:fake-password@127.0.0.1:1"}
	got := r.run("--allow-host a.test", "echo", "ran")
	refused(got, "https_proxy")
	if strings.Contains(got.err, "fake-password") {
		t.Errorf("the refusal shows the password: %s", got.err)
	}
}

// crowd opens a thousand connections at once, to a server of its own or through
// the proxy. It says when they are open, and when they are closed.
func crowd(a []string) (string, error) {
	open := func() (net.Conn, error) { return tunnel(proxyAddress(), a[0]) }
	if len(a) == 0 {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		go holdAll(l)
		open = func() (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }
	}
	in := bufio.NewReader(os.Stdin)
	for {
		fmt.Println("idle")
		if _, err := in.ReadString('\n'); err != nil {
			return "", nil
		}
		conns := make([]net.Conn, 1000)
		var group sync.WaitGroup
		for i := range conns {
			group.Go(func() {
				conns[i] = must(open())
				must(io.ReadFull(conns[i], make([]byte, len(greeting))))
			})
		}
		group.Wait()
		for _, conn := range conns {
			check(conn.Close())
		}
	}
}

// holdAll greets each client, and waits for it to leave.
func holdAll(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, _ = io.WriteString(conn, greeting)
			_, _ = io.ReadAll(conn)
		}()
	}
}

func TestCrowdLeaksNoDescriptor(t *testing.T) {
	r := newRig(t, currentUser())
	l := listen(t, "tcp", "127.0.0.1:0")
	go holdAll(l)
	for _, act := range [][]string{{"crowd"}, {"crowd", l.Addr().String()}} {
		cmd := r.command("--allow-host "+l.Addr().String(), r.self(act...)...)
		cmd.Stderr = os.Stderr
		in, out := must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))
		check(cmd.Start())
		count := func() int {
			entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
			if err != nil {
				t.Skipf("the helper's descriptors cannot be listed: %v", err)
			}
			return len(entries)
		}
		out.Scan()
		const spare = 16 // each idle thread of the broker keeps one
		limit := count() + spare
		must(io.WriteString(in, "\n"))
		if !out.Scan() {
			t.Fatalf("%s failed", act)
		}
		for deadline := time.Now().Add(30 * time.Second); count() > limit; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Errorf("%s: the helper holds %d descriptors, want at most %d", act, count(), limit)
				break
			}
		}
		check(in.Close())
		check(cmd.Wait())
	}
}
