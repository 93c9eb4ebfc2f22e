package proxy

import (
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

const upstreamLogin = "Proxy-Authorization: Basic dTpwQHNz\r\n" // u:p@ss

func withUpstream() setup {
	return setup{env: []string{"http_proxy=u:p%40ss@10.0.0.1:3128", "HTTPS_PROXY=http://u:p%40ss@10.0.0.2:3128/"}}
}

func TestUpstreamResolvesAndGetsTheLogin(t *testing.T) {
	r, l := scripted(t, withUpstream())
	client := r.send(crlf("GET http://a.test/x HTTP/1.1\nHost: b.test\nProxy-Authorization: mine\n\n"))
	accept(t, l).expect("GET http://a.test/x HTTP/1.1\r\nHost: a.test\r\n" + upstreamLogin + "\r\n").send(noContent)
	client.expect(noContent).send(get("http://b.test/")).response(403)

	for name, passes := range map[string]bool{"a.test": true, "b.test": false} {
		hello := helloFor(t, name)
		client = r.send(connect("a.test:443") + hello)
		next := accept(t, l).expect("CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n" + upstreamLogin + "\r\n").send(established + "early")
		if client.expect(established); passes {
			next.expect(hello)
			client.expect("early")
		} else {
			next.expectEnd()
		}
	}
	r.send(connect("b.test:443")).response(403)
	r.saw("resolved")
	r.saw("dialed", "10.0.0.1:3128", "10.0.0.2:3128", "10.0.0.2:3128")
}

func TestUpgradeTunnelsThroughUpstream(t *testing.T) {
	r, l := scripted(t, withUpstream())
	client := r.send("GET http://a.test/ HTTP/1.1\r\n" + upgradeHeaders)
	accept(t, l).expect("CONNECT a.test:80 HTTP/1.1\r\nHost: a.test:80\r\n" + upstreamLogin + "\r\n").send(established).
		expect("GET / HTTP/1.1\r\nHost: a.test\r\n" + upgradeHeaders).send(switched)
	client.expect(switched)
}

func TestUpstreamsLoginStaysOutside(t *testing.T) {
	r, l := scripted(t, withUpstream())
	for _, request := range []string{get("http://a.test/"), connect("a.test:443")} {
		for _, head := range []string{"HTTP/1.1 407 dTpwQHNz\r\n\r\n", "HTTP/1.1 503 x\r\nX-Squid-Error: x\r\n\r\n", "x dTpwQHNz\r\n"} {
			client := r.send(request)
			accept(t, l).send(head + upstreamLogin)
			if got := client.rest(); !strings.HasPrefix(got, "HTTP/1.1 502") || strings.Contains(got, "dTpw") || strings.Contains(got, "p@ss") {
				t.Errorf("after %q the client got %q", head, got)
			}
		}
	}
	client := r.send("TRACE http://a.test/ HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n")
	client.response(405)
	accept(t, l).expectEnd()
}

func TestSOCKSUpstream(t *testing.T) {
	r, l := scripted(t, setup{env: []string{"all_proxy=socks5://u:p@10.0.0.1"}})
	client := r.send(get("http://a.test/"))
	accept(t, l).expect("\x05\x02\x00\x02").send("\x05\x02").expect("\x01\x01u\x01p").send("\x01\x00").
		expect("\x05\x01\x00\x03\x06a.test\x00P").send(socksReply(socksSucceeded)[2:]).
		expect("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n").send(noContent)
	client.expect(noContent)
	r.saw("dialed", "10.0.0.1:1080")
}

func TestTLSUpstreamIsVerified(t *testing.T) {
	next := httptest.NewUnstartedServer(http.HandlerFunc(sayHost))
	next.Config.ErrorLog = log.New(io.Discard, "", 0)
	next.StartTLS()
	defer next.Close()
	trusted := x509.NewCertPool()
	trusted.AddCert(next.Certificate())
	for roots, status := range map[*x509.CertPool]int{trusted: 200, x509.NewCertPool(): 502} {
		start(t, setup{
			allow: []string{"a.test"}, env: []string{"http_proxy=https://example.com"}, origin: next.Listener.Addr().String(),
			adjust: func(s *Server) { s.proxies.http.roots = roots },
		}).send(get("http://a.test/")).response(status)
	}
}

func TestUpstreamIsNoWayAroundAddressChecks(t *testing.T) {
	s := withUpstream()
	s.env = append(s.env, "no_proxy=a.test")
	s.allow, s.dns = []string{"a.test", "localhost"}, map[string]string{"a.test": "10.0.0.9", "localhost": "127.0.0.1"}
	r, _ := scripted(t, s)
	r.send(get("http://a.test/")).response(403)
	r.send(connect("localhost:443")).response(403)
	r.saw("denied", "10.0.0.9", "127.0.0.1")
	r.saw("dialed")
}

func TestRoute(t *testing.T) {
	for _, c := range []struct {
		noProxy, host string
		direct        bool
	}{
		{"", "a.test", false}, {"", "x.localhost", true}, {"", "127.0.0.2", true}, {"", "::1", true}, {"", "0.0.0.0", true},
		{"*", "a.test", true}, {"x, A.test", "a.test", true}, {"a.test", "b.a.test", true}, {"a.test", "ba.test", false},
		{".a.test", "a.test", true}, {"*.a.test", "b.a.test", true}, {"a.test:443", "a.test", true}, {"a.test:80", "a.test", false},
		{"10.0.0.0/8", "10.1.1.1", true}, {"10.0.0.0/8", "a.test", false}, {"1.1", "10.1.1.1", false},
		{"[fd00::1]", "fd00::1", true}, {",.,", "a.test", false},
	} {
		h, err := parseUpstreamProxies([]string{"https_proxy=hop.test:1", "NO_PROXY=" + c.noProxy})
		must(t, err)
		if direct := h.route(target{c.host, 443}, false) == nil; direct != c.direct {
			t.Errorf("no_proxy=%s: %s is direct: %v", c.noProxy, c.host, direct)
		}
	}
}

func TestUnusableUpstream(t *testing.T) {
	for _, value := range []string{
		"ftp://u:hunter2@h", "http://u:hunter2%zz@h", "http://u:hunter2/x@h", "http://u:12#hunter2@h",
		"http://u:hunter2@", "http://u:hunter2@h:99999", "u:hunter2", "hunter2://h",
	} {
		_, err := New(Config{Env: []string{"HTTPS_PROXY=" + value}, Decide: new(policy.Resolved).Decide})
		if err == nil || !strings.Contains(err.Error(), "$HTTPS_PROXY") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", value, err)
		}
	}
}
