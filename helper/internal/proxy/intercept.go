package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/sbx/sbx/policy/allowlist"
)

// interception is a tunnel whose TLS ends here, because a credential is bound
// to its target. Every request in it goes to that target, over TLS.
type interception struct {
	target target
	*injector
}

// buffered is a connection of which some may have been read already.
type buffered struct {
	net.Conn
	in io.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.in.Read(p) }

func (c *session) intercept(t target, inj *injector) {
	if _, err := c.client.in.Peek(1); err != nil {
		return // the tunnel was opened ahead of need
	}
	conn := tls.Server(buffered{c.client.conn, c.client.in}, &tls.Config{
		NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if host, _ := allowlist.ParseHost(hello.ServerName); hello.ServerName != "" && host != t.host {
				return nil, errors.New("the hello names another server")
			}
			inj.awaitClient()
			return c.authority.leaf(t)
		},
	})
	if err := c.handshake(conn, c.headerTimeout); err != nil {
		c.noteRefusal(t, fmt.Sprintf("a credential is bound to it, so the client must speak HTTP/1 over TLS and trust $SSL_CERT_FILE (%.200v)", err))
		return
	}
	inner := &session{Server: c.Server, ctx: c.ctx, idle: c.idle, within: interception{t, inj}}
	inner.client = inner.newPeer(conn)
	inner.serveHTTP()
	closeWrite(conn)
}

// admit checks a request inside the tunnel, and makes it one for forward.
func (i interception) admit(req *http.Request) (target, error) {
	switch {
	case echoes(req):
		return target{}, refuse(http.StatusMethodNotAllowed, "%s would echo the credential", req.Method)
	case req.Method == http.MethodConnect || !strings.HasPrefix(req.RequestURI, "/"):
		return target{}, refuse(http.StatusBadRequest, "%s %q: send %s a path alone", req.Method, req.RequestURI, i.target)
	}
	if !i.prepareLogins(req) {
		return target{}, errLoginOnlyReads
	}
	i.inject(req.Header)
	return i.target, nil
}

// echoes reports a request that asks to be sent back.
func echoes(req *http.Request) bool {
	return strings.EqualFold(req.Method, "TRACE") || strings.EqualFold(req.Method, "TRACK")
}

// openSecure returns a connection to t that has proved to be t.
func (c *session) openSecure(t target) (*peer, error) {
	plain, err := c.open(t, c.proxies.route(t, false))
	if err != nil {
		return nil, err
	}
	config := &tls.Config{ServerName: t.host, RootCAs: c.trustedRoots(), NextProtos: []string{"http/1.1"}}
	conn := tls.Client(buffered{plain.conn, plain.in}, config)
	if err := c.handshake(conn, dialTimeout); err != nil {
		plain.close()
		return nil, fmt.Errorf("no credential was sent to %s: %w", t, err)
	}
	plain.disown()
	return c.newPeer(conn), nil
}
