package proxy

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/sbx/sbx/policy/allowlist"
)

const (
	tlsHandshake = 0x16
	// tlsAccessDenied is a fatal alert, so that the client has a cause to show.
	tlsAccessDenied = "\x15\x03\x03\x00\x02\x02\x31"
)

// tunnel serves a CONNECT or its SOCKS twin. reply tells the client how it went.
func (c *session) tunnel(t target, reply func(error)) {
	if err := c.judge(t.request()); err != nil {
		reply(err)
		return
	}
	if inj := c.injectorFor(t); inj != nil {
		reply(nil)
		c.intercept(t, inj)
		return
	}
	server, err := c.open(t, c.proxies.route(t, t.port == 80))
	reply(err)
	if err != nil {
		return
	}
	defer server.close()
	if t.port == 443 {
		hello, ok := c.judgeHello(t)
		if !ok {
			_, _ = io.WriteString(c.client.conn, tlsAccessDenied)
			return
		}
		if _, err := server.conn.Write(hello); err != nil {
			return
		}
	}
	join(c.client, server)
}

// judgeHello reads the client's first words in a tunnel to t, and returns them
// if they may pass. A front end picks the site by the name in them, so what
// cannot be read here, but might be there, does not pass.
func (c *session) judgeHello(t target) ([]byte, bool) {
	// Browsers open tunnels ahead of need, and leave some unused.
	if _, err := c.client.in.Peek(1); err != nil {
		return nil, false
	}
	var seen bytes.Buffer
	name, err := readHead(c.client, c.headerTimeout, func(in *bufio.Reader) (string, error) {
		return serverName(io.TeeReader(in, &seen))
	})
	host, invalid := allowlist.ParseHost(name)
	var why string
	switch {
	case err != nil:
		why = "port 443 carries only TLS, and no valid hello came"
	case name == "" && t.addr().IsValid(), invalid == nil && host == t.host:
		// TLS has no way to name an address.
		return seen.Bytes(), true
	case invalid != nil:
		why = "the TLS hello names no valid server"
	default:
		return seen.Bytes(), c.judge(target{host, t.port}.request()) == nil
	}
	c.noteRefusal(t, why)
	return nil, false
}

// serverName has crypto/tls read a hello, however it is fragmented, and stops there.
func serverName(r io.Reader) (string, error) {
	var name string
	found := errors.New("found")
	err := tls.Server(readOnly{r: r}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, found
		},
	}).Handshake()
	if errors.Is(err, found) {
		return name, nil
	}
	return "", err
}

// readOnly is as much of a connection as a handshake uses.
type readOnly struct {
	net.Conn
	r io.Reader
}

func (c readOnly) Read(b []byte) (int, error) { return c.r.Read(b) }
func (readOnly) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
