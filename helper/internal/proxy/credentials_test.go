package proxy

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

const value = "real/value+1"

// bound is a rig in which TOKEN is bound to a.test, which handler plays over TLS.
type bound struct {
	*rig
	placeholder string
}

func bind(t *testing.T, handler http.HandlerFunc) bound {
	sites, err := newAuthority()
	must(t, err)
	leaf, err := sites.leaf(target{host: "a.test"})
	must(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*leaf}}
	server.StartTLS()
	t.Cleanup(server.Close)
	r := start(t, setup{allow: []string{"a.test", "b.test"}, origin: server.Listener.Addr().String(), adjust: func(s *Server) {
		s.credentials, err = newCredentials([]policy.Credential{{Env: "TOKEN", Hosts: []string{"a.test"}}}, []string{"TOKEN=" + value})
		must(t, err)
		s.authority, err = newAuthority()
		must(t, err)
		s.roots = sites.pool()
	}})
	return bound{r, r.credentials[0].placeholder}
}

func (a *authority) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.cert)
	return pool
}

func (b bound) secure(to, name string) *tls.Conn {
	return tls.Client(b.connect(to).TCPConn, &tls.Config{ServerName: name, RootCAs: b.authority.pool()})
}

// exchange returns all that comes back for text, in which @ is the placeholder.
func (b bound) exchange(text string) string {
	conn := b.secure("a.test:443", "a.test")
	_, err := io.WriteString(conn, strings.ReplaceAll(text, "@", b.placeholder))
	must(b.t, err)
	answer, err := io.ReadAll(conn)
	must(b.t, err)
	return string(answer)
}

func TestValueGoesIntoHeadersAlone(t *testing.T) {
	seen := make(chan string, 2)
	b := bind(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		seen <- fmt.Sprintf("%s %s %s %s:%s %s", r.Host, r.RequestURI, r.Header.Get("X-Key"), user, password, body)
	})
	login := base64.StdEncoding.EncodeToString([]byte(b.placeholder + ":x"))
	b.exchange(fmt.Sprintf("POST //p?@ HTTP/1.1\r\nHost: b.test\r\nX-Key: k=@\r\nContent-Length: %d\r\n\r\n@", len(b.placeholder)) +
		"GET / HTTP/1.1\r\nAuthorization: basic " + login + "\r\nConnection: close\r\n\r\n")
	for _, want := range []string{"a.test //p?@ k=" + value + " : @", "a.test /  " + value + ":x "} {
		if got := strings.ReplaceAll(<-seen, b.placeholder, "@"); got != want {
			t.Errorf("the server saw %q, want %q", got, want)
		}
	}
	b.saw("dialed", publicAddr+":443")
}

func TestEchoesAreRedacted(t *testing.T) {
	b := bind(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer shut(conn)
		key := r.Header.Get("X-Key")
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 103 Early\r\nLink: %s\r\n\r\nHTTP/1.1 302 %[1]s\r\nLocation: /?%s\r\nEcho: %s\r\n"+
			"Transfer-Encoding: chunked\r\n\r\n0\r\nLast: %[1]s\r\n\r\n", key, url.QueryEscape(key), r.Header.Get("Authorization"))
	})
	login := base64.StdEncoding.EncodeToString([]byte("me:" + b.placeholder))
	got := b.exchange("GET / HTTP/1.1\r\nX-Key: @\r\nAuthorization: Basic " + login + "\r\nConnection: close\r\n\r\n")
	if strings.Contains(got, "real") || strings.Count(got, b.placeholder) != 4 || !strings.Contains(got, "Echo: Basic "+login+"\r\n") {
		t.Errorf("the client got %q", got)
	}
}

func TestRequestsCannotLeaveTheBoundHost(t *testing.T) {
	b := bind(t, sayHost)
	for line, status := range map[string]string{"GET http://b.test/": "400", "GET https://b.test/": "400", "CONNECT b.test:443": "400", "TRACE /": "405"} {
		if got := b.exchange(line + " HTTP/1.1\r\nX-Key: @\r\n\r\n"); !strings.HasPrefix(got, "HTTP/1.1 "+status) {
			t.Errorf("%s: got %q", line, got)
		}
	}
	if b.secure("a.test:443", "b.test").Handshake() == nil {
		t.Error("the proxy vouched for a host that is not bound")
	}
	b.saw("dialed")
}

func TestOtherHostsKeepTheirOwnTLS(t *testing.T) {
	b := bind(t, sayHost)
	conn := tls.Client(b.connect("b.test:443").TCPConn, &tls.Config{ServerName: "b.test", InsecureSkipVerify: true})
	must(t, conn.Handshake())
	_, err := conn.ConnectionState().PeerCertificates[0].Verify(x509.VerifyOptions{Roots: b.roots})
	must(t, err)
}

func TestLongBodiesAndUpgradesPass(t *testing.T) {
	b := bind(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer shut(conn)
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n%v", r.Header.Get("X-Key") == value)
		}
	})
	body := strings.Repeat("0123456789", 300_000)
	answer := b.exchange(fmt.Sprintf("PUT / HTTP/1.1\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", len(body), body))
	resp, err := http.ReadResponse(bufio.NewReader(strings.NewReader(answer)), nil)
	must(t, err)
	if got, _ := io.ReadAll(resp.Body); string(got) != body {
		t.Errorf("%d bytes came back, of %d", len(got), len(body))
	}
	if got := b.exchange("GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nX-Key: @\r\n\r\n"); !strings.HasSuffix(got, "\r\n\r\ntrue") {
		t.Errorf("after the upgrade: %q", got)
	}
}

func TestBundlesKeepCertificatesAndNoKey(t *testing.T) {
	b, dir := bind(t, sayHost), t.TempDir()
	const own = "-----BEGIN CERTIFICATE-----\nb3du\n-----END CERTIFICATE-----\n"
	must(t, os.WriteFile(dir+"/own.pem", []byte("note\n"+strings.ReplaceAll(own, "CERTIFICATE", "PRIVATE KEY")+own), 0o600))
	env, err := b.CredentialEnv([]string{"GIT_SSL_CAINFO=" + dir + "/own.pem"}, dir)
	must(t, err)
	text, err := os.ReadFile(hostenv.Env(env).Get("GIT_SSL_CAINFO"))
	must(t, err)
	if got := string(text); strings.Count(got, "-----BEGIN") != 2 || !strings.HasSuffix(got, own) || strings.Contains(got, "note") {
		t.Errorf("the bundle is %q", got)
	}
}
