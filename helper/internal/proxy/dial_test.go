package proxy

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

func TestDeniedNameIsNeverResolved(t *testing.T) {
	r := start(t, setup{allow: []string{"a.test"}, origin: web(t, sayHost)})
	for _, request := range []string{get("http://b.test/"), connect("b.test:443")} {
		const want = "(allow with --allow-host b.test)"
		line, body, _ := strings.Cut(r.send(request).rest(), "\r\n")
		if !strings.HasPrefix(line, "HTTP/1.1 403 ") || !strings.Contains(line, want) || !strings.HasSuffix(body, want+"\n") {
			t.Errorf("%q got %s\n%s", request, line, body)
		}
	}
	r.send(connect("a.test:22")).response(403)
	r.send(connect(publicAddr + ":443")).response(403)
	r.saw("denied", "b.test", "b.test", "a.test:22", publicAddr)
	r.saw("resolved")
	r.saw("dialed")

	r.send(get("http://A.Test./")).response(200)
	r.saw("resolved", "a.test")
	r.saw("dialed", publicAddr+":80")
}

func TestInnerAddressMustBeListed(t *testing.T) {
	origin := web(t, sayHost)
	for _, addr := range []string{"127.0.0.1", "::1", "::ffff:10.0.0.1", "fe80::1%x", "0.0.0.0", "169.254.1.1", ownAddr} {
		t.Run(addr, func(t *testing.T) {
			plain := netip.MustParseAddr(addr).Unmap().WithZone("").String()
			s := setup{allow: []string{"a.test"}, dns: map[string]string{"a.test": addr}, origin: origin}
			r := start(t, s)
			r.send(get("http://a.test/")).response(403)
			r.send(connect("a.test:80")).response(403)
			r.saw("denied", plain, plain)
			r.saw("dialed")

			s.allow = append(s.allow, plain)
			start(t, s).send(get("http://a.test/")).response(200)
		})
	}
}

func TestMixedAnswersCauseNoDenial(t *testing.T) {
	for answer, want := range map[string]string{
		"10.0.0.1 " + ownAddr + " " + publicAddr: publicAddr,
		"::1 127.0.0.1":                          "127.0.0.1",
	} {
		r := start(t, setup{allow: []string{"a.test", "127.0.0.1"}, dns: map[string]string{"a.test": answer}, origin: web(t, sayHost)})
		r.send(get("http://a.test/")).response(200)
		r.saw("dialed", want+":80")
		r.saw("denied")
	}
}

func TestSilentAddressDoesNotHoldUpTheNext(t *testing.T) {
	gaveUp := make(chan struct{})
	r := start(t, setup{
		allow: []string{"a.test"}, dns: map[string]string{"a.test": "2001:db8::1 " + publicAddr}, origin: web(t, sayHost),
		adjust: func(s *Server) {
			dial := s.config.Dial
			s.config.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
				if addr.Addr().Is4() {
					return dial(ctx, addr)
				}
				<-ctx.Done()
				close(gaveUp)
				return nil, ctx.Err()
			}
		},
	})
	r.send(get("http://a.test/")).response(200)
	<-gaveUp
}

func TestUnreachableIsNotADenial(t *testing.T) {
	r, l := scripted(t, setup{allow: []string{"*.test"}, dns: map[string]string{"none.test": ""}})
	must(t, l.Close())
	for host, want := range map[string]string{"a.test": "cannot reach a.test:80", "none.test": "cannot resolve none.test"} {
		if body := r.send(get("http://" + host)).response(502); !strings.Contains(body, want) {
			t.Errorf("got %q, want %q", body, want)
		}
	}
	r.saw("denied")
}

func TestSystemDialerAndInterfaces(t *testing.T) {
	origin := web(t, sayHost)
	s, err := New(Config{Decide: func(q policy.Request) policy.Decision {
		return policy.Decision{Allowed: q.Target() == origin && q.OnHost == q.Addr.IsValid()}
	}})
	must(t, err)
	defer shut(s)
	l := listen(t)
	go func() { _ = s.Serve(l) }()
	dial(t, l.Addr().String()).send(get("http://" + origin)).response(200)
}
