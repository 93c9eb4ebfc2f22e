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

	"github.com/sbx/sbx/policy/allowlist"
	"github.com/sbx/sbx/policy/hostenv"
)

// upstreamProxy is a proxy that the user's own environment names. The user chose it, so
// its address is not judged.
type upstreamProxy struct {
	target
	socks, tls bool
	login      *url.Userinfo
	// roots vouch for its certificate. Nil means the system's.
	roots *x509.CertPool
}

type upstreamProxies struct {
	http, https *upstreamProxy
	noProxy     []string
}

func parseUpstreamProxies(env []string) (upstreamProxies, error) {
	setting := func(names ...string) (name, value string) {
		for _, lower := range names {
			for _, name := range []string{lower, strings.ToUpper(lower)} {
				if value := strings.TrimSpace(hostenv.Env(env).Get(name)); value != "" {
					return name, value
				}
			}
		}
		return "", ""
	}
	_, list := setting("no_proxy")
	u := upstreamProxies{noProxy: strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))}
	var err error
	if u.http, err = parseUpstreamProxy(setting("http_proxy", "all_proxy")); err == nil {
		u.https, err = parseUpstreamProxy(setting("https_proxy", "all_proxy"))
	}
	return u, err
}

// parseUpstreamProxy quotes no part of a value: in a malformed one, any may be the password.
func parseUpstreamProxy(name, value string) (*upstreamProxy, error) {
	if value == "" {
		return nil, nil
	}
	unusable := func(why string) error {
		return fmt.Errorf("cannot use the proxy in $%s: %s: write http://[USER:PASSWORD@]HOST:PORT with special characters percent-encoded, or unset it", name, why)
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	parsed, err := url.Parse(value)
	if err != nil || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return nil, unusable("it is not a URL")
	}
	u, port := &upstreamProxy{login: parsed.User}, "80"
	switch parsed.Scheme {
	case "http":
	case "https":
		u.tls, port = true, "443"
	case "socks5", "socks5h", "socks":
		u.socks, port = true, "1080"
	default:
		return nil, unusable("its scheme is not http, https or socks5")
	}
	if u.target, err = parseTarget(parsed.Hostname(), cmp.Or(parsed.Port(), port)); err != nil {
		return nil, unusable("its host or port is not valid")
	}
	return u, nil
}

// route returns the upstream proxy that leads to t, or nil if t is reached directly.
func (u upstreamProxies) route(t target, plain bool) *upstreamProxy {
	switch addr := t.addr(); {
	// There these would mean that proxy's own machine, unchecked.
	case addr.IsLoopback(), addr.IsUnspecified(), under(t.host, "localhost"), under(t.host, "localhost.localdomain"):
		return nil
	case slices.ContainsFunc(u.noProxy, t.excludedBy):
		return nil
	case plain:
		return u.http
	}
	return u.https
}

// excludedBy reads an entry of no_proxy as curl does, and a port as Go does.
func (t target) excludedBy(entry string) bool {
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return prefix.Contains(t.addr())
	}
	if host, port, err := net.SplitHostPort(entry); err == nil && port == fmt.Sprint(t.port) {
		entry = host
	}
	host, err := allowlist.ParseHost(strings.TrimLeft(strings.Trim(entry, "[]"), "*."))
	return entry == "*" || err == nil && under(t.host, host)
}

func under(host, domain string) bool { return strings.HasSuffix("."+host, "."+domain) }

// authorize adds the upstream proxy's login to a request that is addressed to it.
func (u *upstreamProxy) authorize(header http.Header) {
	if u.login != nil {
		password, _ := u.login.Password()
		header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.login.Username()+":"+password)))
	}
}

// mayQuoteLogin reports an answer of the upstream proxy's own that the client must not see.
func (u *upstreamProxy) mayQuoteLogin(resp *http.Response) bool {
	// Squid's error pages can hold the whole request, login included.
	squidError := u.login != nil && resp.Header.Get("X-Squid-Error") != ""
	return resp.StatusCode == http.StatusProxyAuthRequired || squidError
}

// refused stands in for the upstream proxy's own answer, which may quote the login.
func (u *upstreamProxy) refused(t target, status int) error {
	return refuse(http.StatusBadGateway, "the next proxy, %s, answered %d %s for %s", u.target, status, http.StatusText(status), t)
}

func (c *session) dialProxy(u *upstreamProxy) (*peer, error) {
	var conn net.Conn
	addrs, err := c.resolve(u.target)
	if err == nil {
		conn, err = c.dialAny(addrs, u.port)
	}
	if err == nil && u.tls {
		secure := tls.Client(conn, &tls.Config{ServerName: u.host, RootCAs: u.roots})
		if err = c.handshake(secure, dialTimeout); err != nil {
			shut(conn)
		}
		conn = secure
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the next proxy, %s: %w", u.target, err)
	}
	return c.newPeer(conn), nil
}

func (c *session) tunnelVia(u *upstreamProxy, t target) (*peer, error) {
	p, err := c.dialProxy(u)
	if err != nil {
		return nil, err
	}
	greet := u.greetHTTP
	if u.socks {
		greet = u.greetSOCKS
	}
	if err := greet(p, t); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (u *upstreamProxy) greetHTTP(p *peer, t target) error {
	header := http.Header{}
	u.authorize(header)
	if err := writeHead(p.conn, fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s", t), header); err != nil {
		return fmt.Errorf("the next proxy, %s, hung up: %w", u.target, err)
	}
	resp, err := readResponse(p, dialTimeout, &http.Request{Method: http.MethodConnect})
	if err != nil {
		return fmt.Errorf("the next proxy, %s: %w", u.target, err)
	}
	if resp.StatusCode/100 != 2 {
		return u.refused(t, resp.StatusCode)
	}
	return nil
}

func (u *upstreamProxy) greetSOCKS(p *peer, t target) error {
	var auth *xproxy.Auth
	if u.login != nil {
		auth = &xproxy.Auth{User: u.login.Username()}
		auth.Password, _ = u.login.Password()
	}
	defer time.AfterFunc(dialTimeout, p.close).Stop()
	dialer, err := xproxy.SOCKS5("tcp", u.String(), auth, dialed{p.conn})
	if err == nil {
		_, err = dialer.Dial("tcp", t.String())
	}
	return err
}

// dialed hands the SOCKS client a connection that is already made.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// readResponse reads the head of a response. Its errors do not quote what came,
// which could be an echo of the upstream proxy's login.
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
