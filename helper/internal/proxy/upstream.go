package proxy

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	xproxy "golang.org/x/net/proxy"

	"github.com/sbx/sbx/policy"
)

// hop is a proxy that the user's own environment names. The user chose it, so
// its address is not judged.
type hop struct {
	target
	socks, tls bool
	login      *url.Userinfo
	// roots vouch for its certificate. Nil means the system's.
	roots *x509.CertPool
}

type hops struct {
	http, https *hop
	noProxy     []string
}

func parseHops(env []string) (hops, error) {
	setting := func(names ...string) (name, value string) {
		for _, lower := range names {
			for _, name := range []string{lower, strings.ToUpper(lower)} {
				if value := strings.TrimSpace(policy.Getenv(env, name)); value != "" {
					return name, value
				}
			}
		}
		return "", ""
	}
	_, list := setting("no_proxy")
	h := hops{noProxy: strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))}
	var err error
	if h.http, err = parseHop(setting("http_proxy", "all_proxy")); err == nil {
		h.https, err = parseHop(setting("https_proxy", "all_proxy"))
	}
	return h, err
}

// parseHop quotes no part of a value: in a malformed one, any may be the password.
func parseHop(name, value string) (*hop, error) {
	if value == "" {
		return nil, nil
	}
	unusable := func(why string) error {
		return fmt.Errorf("cannot use the proxy in $%s: %s: write http://[USER:PASSWORD@]HOST:PORT with special characters percent-encoded, or unset it", name, why)
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	u, err := url.Parse(value)
	if err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, unusable("it is not a URL")
	}
	h, port := &hop{login: u.User}, "80"
	switch u.Scheme {
	case "http":
	case "https":
		h.tls, port = true, "443"
	case "socks5", "socks5h", "socks":
		h.socks, port = true, "1080"
	default:
		return nil, unusable("its scheme is not http, https or socks5")
	}
	if h.target, err = parseTarget(u.Hostname(), cmp.Or(u.Port(), port)); err != nil {
		return nil, unusable("its host or port is not valid")
	}
	return h, nil
}

// route returns the hop that leads to t, or nil if t is reached directly.
func (h hops) route(t target, plain bool) *hop {
	switch addr := t.addr(); {
	// At the hop these would mean the hop's own machine, unchecked.
	case addr.IsLoopback(), addr.IsUnspecified(), under(t.host, "localhost"), under(t.host, "localhost.localdomain"):
		return nil
	case slices.ContainsFunc(h.noProxy, t.excludedBy):
		return nil
	case plain:
		return h.http
	}
	return h.https
}

// excludedBy reads an entry of no_proxy as curl does, and a port as Go does.
func (t target) excludedBy(entry string) bool {
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return prefix.Contains(t.addr())
	}
	if host, port, err := net.SplitHostPort(entry); err == nil && port == fmt.Sprint(t.port) {
		entry = host
	}
	host, err := policy.ParseHost(strings.TrimLeft(strings.Trim(entry, "[]"), "*."))
	return entry == "*" || err == nil && under(t.host, host)
}

func under(host, domain string) bool { return strings.HasSuffix("."+host, "."+domain) }

// authorize adds the hop's login to a request that is addressed to it.
func (h *hop) authorize(header http.Header) {
	if h.login != nil {
		password, _ := h.login.Password()
		header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(h.login.Username()+":"+password)))
	}
}

// refused stands in for the hop's own answer, which may quote the login.
func (h *hop) refused(t target, status int) error {
	return refuse(http.StatusBadGateway, "the next proxy, %s, answered %d %s for %s", h.target, status, http.StatusText(status), t)
}

func (c *session) dialHop(h *hop) (*peer, error) {
	var conn net.Conn
	addrs, err := c.resolve(h.target)
	if err == nil {
		conn, err = c.dialAny(addrs, h.port)
	}
	if err == nil && h.tls {
		secure := tls.Client(conn, &tls.Config{ServerName: h.host, RootCAs: h.roots})
		if err = c.handshake(secure, dialTimeout); err != nil {
			shut(conn)
		}
		conn = secure
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the next proxy, %s: %w", h.target, err)
	}
	return c.newPeer(conn), nil
}

func (c *session) tunnelVia(h *hop, t target) (*peer, error) {
	p, err := c.dialHop(h)
	if err != nil {
		return nil, err
	}
	greet := h.greetHTTP
	if h.socks {
		greet = h.greetSOCKS
	}
	if err := greet(p, t); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (h *hop) greetHTTP(p *peer, t target) error {
	header := http.Header{}
	h.authorize(header)
	if err := writeHead(p.conn, fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s", t), header); err != nil {
		return fmt.Errorf("the next proxy, %s, hung up: %w", h.target, err)
	}
	resp, err := readResponse(p, dialTimeout, &http.Request{Method: http.MethodConnect})
	if err != nil {
		return fmt.Errorf("the next proxy, %s: %w", h.target, err)
	}
	if resp.StatusCode/100 != 2 {
		return h.refused(t, resp.StatusCode)
	}
	return nil
}

func (h *hop) greetSOCKS(p *peer, t target) error {
	var auth *xproxy.Auth
	if h.login != nil {
		auth = &xproxy.Auth{User: h.login.Username()}
		auth.Password, _ = h.login.Password()
	}
	defer time.AfterFunc(dialTimeout, p.close).Stop()
	dialer, err := xproxy.SOCKS5("tcp", h.String(), auth, dialed{p.conn})
	if err == nil {
		_, err = dialer.Dial("tcp", t.String())
	}
	return err
}

// dialed hands the SOCKS client a connection that is already made.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// readResponse reads the head of a response. Its errors do not quote what came,
// which could be an echo of the hop's login.
func readResponse(p *peer, timeout time.Duration, req *http.Request) (*http.Response, error) {
	resp, err := readHead(p, timeout, func(in *bufio.Reader) (*http.Response, error) { return http.ReadResponse(in, req) })
	if _, ok := errors.AsType[net.Error](err); ok || errors.Is(err, errHeadTooLong) {
		return nil, err
	}
	if err != nil || resp.StatusCode < 100 || strings.ContainsRune(resp.Status, '\r') {
		return nil, errors.New("no valid HTTP response came")
	}
	return resp, nil
}
