package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
)

// upstream is a connection for plain requests to one target. No two clients
// share one, so logins that are tied to a connection stay their own.
type upstream struct {
	*peer
	target target
	// via is set if it is a proxy that reads the requests.
	via *upstreamProxy
	// ready gets the result of waiting for the next response to begin.
	ready chan error
}

// await starts that wait, which also notices a server that hangs up between requests.
func (u *upstream) await() {
	go func() {
		_, err := u.in.Peek(1)
		u.ready <- err
	}()
}

// errAnswered ends a connection on which there is nothing more to say.
var errAnswered = errors.New("answered")

func (c *session) serveHTTP() {
	defer c.dropKept()
	for {
		req, t, err := c.readRequest()
		if err == nil && req.Method == http.MethodConnect {
			c.dropKept()
			c.tunnel(t, c.replyConnect)
			return
		}
		if err == nil {
			err = c.forward(req, t)
		}
		if err != nil {
			if !errors.Is(err, errAnswered) {
				answer(c.client.conn, req.Method, err)
			}
			return
		}
	}
}

func (c *session) replyConnect(err error) {
	if err != nil {
		answer(c.client.conn, http.MethodConnect, err)
		return
	}
	_, _ = io.WriteString(c.client.conn, "HTTP/1.1 200 OK\r\n\r\n")
}

// readRequest returns a request even with an error, if only an empty one.
func (c *session) readRequest() (*http.Request, target, error) {
	if _, err := c.client.in.Peek(1); err != nil {
		return new(http.Request), target{}, errAnswered
	}
	req, err := readHead(c.client, c.headerTimeout, http.ReadRequest)
	switch {
	case errors.Is(err, errHeadTooLong):
		err = refuse(http.StatusRequestHeaderFieldsTooLarge, "the request's headers are over %d bytes", maxHeaderBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = refuse(http.StatusRequestTimeout, "the request's headers took over %v", c.headerTimeout)
	case err != nil:
		err = refuse(http.StatusBadRequest, "%v", err)
	default:
		t, err := c.targetOf(req)
		return req, t, err
	}
	return new(http.Request), target{}, err
}

// targetOf goes by the request line alone. The Host header is never read, and
// never passed on.
func (c *session) targetOf(req *http.Request) (target, error) {
	for name := range req.Header {
		if strings.Contains(name, " ") {
			return target{}, refuse(http.StatusBadRequest, "header name %q holds a space", name)
		}
	}
	switch {
	case req.ProtoMajor != 1:
		return target{}, refuse(http.StatusHTTPVersionNotSupported, "the proxy speaks HTTP/1: send %s through CONNECT", req.Proto)
	case c.within.injector != nil:
		t, err := c.within.admit(req)
		if errors.Is(err, errLoginOnlyReads) {
			c.noteRefusal(c.within.target, loginOnlyReads)
			err = refuse(http.StatusForbidden, "%s", loginOnlyReads)
		}
		return t, err
	case req.Method == http.MethodConnect:
		host, port, err := net.SplitHostPort(req.RequestURI)
		if err != nil {
			return target{}, refuse(http.StatusBadRequest, "CONNECT %q: write HOST:PORT", req.RequestURI)
		}
		return parseTarget(host, port)
	case req.URL.Scheme != "http" || req.URL.Host == "":
		return target{}, refuse(http.StatusBadRequest, "%q is not a whole http:// URL: send other protocols through CONNECT", req.RequestURI)
	}
	return parseTarget(req.URL.Hostname(), cmp.Or(req.URL.Port(), "80"))
}

// forward serves one plain request. It returns nil if another may follow.
func (c *session) forward(req *http.Request, t target) error {
	if err := c.judge(t.request()); err != nil {
		return err
	}
	upgrade := upgradeOf(req)
	up, reused, err := c.upstreamFor(t, upgrade != "")
	if err != nil {
		return err
	}
	if up.via != nil && up.via.login != nil && echoes(req) {
		return refuse(http.StatusMethodNotAllowed, "%s would echo the next proxy's password", req.Method)
	}

	// The body is sent while the response is read: a server may answer early,
	// or the client may wait for a 100.
	sent := make(chan error, 1)
	go func() {
		err := up.send(req, c.client, upgrade)
		if err == nil && upgrade == "" {
			_, err = c.client.in.Peek(1)
		}
		if err != nil {
			closeWrite(up.conn) // the server learns that the client has left, or has said all
		}
		sent <- err
	}()
	if err := <-up.ready; err != nil && reused {
		// The server closed as the request set out. Clients know a reused
		// connection to end so, and know which requests they can repeat.
		return errAnswered
	}
	resp, err := c.finalResponse(up, req)
	if err != nil {
		return err
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		if upgrade == "" {
			return fmt.Errorf("%s switched protocols unasked", t)
		}
		if writeHead(c.client.conn, statusLine(resp), resp.Header) == nil && <-sent == nil {
			join(c.client, up.peer)
		}
		return errAnswered
	}
	if !c.relay(up, req, resp) {
		return errAnswered
	}
	up.await()
	if <-sent != nil {
		return errAnswered
	}
	return nil
}

func (c *session) upstreamFor(t target, upgrade bool) (up *upstream, reused bool, err error) {
	if up = c.keepAlive; up != nil && up.target == t && len(up.ready) == 0 && !upgrade {
		return up, true, nil
	}
	c.dropKept()
	up = &upstream{target: t, ready: make(chan error, 1)}
	switch via := c.proxies.route(t, true); {
	case c.within.injector != nil:
		up.peer, err = c.openSecure(t)
	// An upgrade needs a tunnel. An upstream proxy that passed on a 101 without switching
	// would go on to take requests that nobody has judged.
	case via != nil && !via.socks && !upgrade:
		up.via = via
		up.peer, err = c.dialProxy(via)
	default:
		up.peer, err = c.open(t, via)
	}
	if err != nil {
		return nil, false, err
	}
	c.keepAlive = up
	up.await()
	return up, false, nil
}

func (c *session) dropKept() {
	if c.keepAlive != nil {
		c.keepAlive.close()
		c.keepAlive = nil
	}
}

// finalResponse passes on interim responses, and returns the head of the last.
func (c *session) finalResponse(up *upstream, req *http.Request) (*http.Response, error) {
	for {
		resp, err := readResponse(up.peer, c.idleTimeout, req)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", up.target, err)
		}
		resp.Status = c.within.redact(resp.Status, resp.Header, resp.Trailer)
		switch {
		case up.via != nil && up.via.mayQuoteLogin(resp):
			return nil, up.via.refused(up.target, resp.StatusCode)
		case resp.StatusCode >= 200, resp.StatusCode == http.StatusSwitchingProtocols:
			return resp, nil
		case req.ProtoAtLeast(1, 1):
			if writeHead(c.client.conn, statusLine(resp), endToEnd(resp.Header)) != nil {
				return nil, errAnswered
			}
		}
	}
}
