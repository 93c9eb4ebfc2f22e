package proxy

import (
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// helloFor returns the one record that a real client opens with.
func helloFor(t testing.TB, name string) string {
	client, server := net.Pipe()
	defer shut(server)
	go func() { _ = tls.Client(client, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() }()
	record := make([]byte, bufferSize)
	n, err := server.Read(record)
	must(t, err)
	return string(record[:n])
}

// fragment gives each byte of a record a record of its own.
func fragment(record string) string {
	var out []byte
	for _, b := range []byte(record[5:]) {
		out = append(out, tlsHandshake, 3, 1, 0, 1, b)
	}
	return string(out)
}

func TestServerName(t *testing.T) {
	good, bad := helloFor(t, "a.test"), helloFor(t, "b.test")
	for name, c := range map[string]struct{ to, hello, kind, noted string }{
		"same":               {to: "a.test", hello: good},
		"capitals":           {to: "a.test", hello: helloFor(t, "A.TEST")},
		"also allowed":       {to: "a.test", hello: helloFor(t, "c.test")},
		"fragments":          {to: "a.test", hello: fragment(good)},
		"early data":         {to: "a.test", hello: good + strings.Repeat("x", 2*maxHeaderBytes)},
		"address, no name":   {to: publicAddr, hello: helloFor(t, "")},
		"other":              {"a.test", bad, "denied", "b.test"},
		"other in fragments": {"a.test", fragment(bad), "denied", "b.test"},
		"address, other":     {publicAddr, bad, "denied", "b.test"},
		"no name":            {"a.test", helloFor(t, ""), "refused", "a.test:443"},
		"invalid name":       {"a.test", helloFor(t, "b.test\x00.a.test"), "refused", "a.test:443"},
		"not TLS":            {"a.test", "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", "refused", "a.test:443"},
		"cut short":          {"a.test", good[:len(good)-1], "refused", "a.test:443"},
	} {
		t.Run(name, func(t *testing.T) {
			r, l := scripted(t, setup{allow: []string{"a.test", "c.test", publicAddr}})
			client := r.connect(c.to + ":443").send(c.hello)
			must(t, client.CloseWrite())
			server := accept(t, l)
			if c.kind == "" {
				server.expect(c.hello).expectEnd()
				return
			}
			server.expectEnd()
			client.expect(tlsAccessDenied).expectEnd()
			r.saw(c.kind, c.noted)
		})
	}
}

func TestHTTPS(t *testing.T) {
	origin := httptest.NewUnstartedServer(http.HandlerFunc(sayHost))
	origin.EnableHTTP2 = true
	origin.StartTLS()
	defer origin.Close()
	r := start(t, setup{allow: []string{"example.com"}, origin: origin.Listener.Addr().String()})
	for _, scheme := range []string{"http", "socks5h"} {
		client := r.httpClient(scheme)
		transport := client.Transport.(*http.Transport)
		transport.TLSClientConfig, transport.ForceAttemptHTTP2 = origin.Client().Transport.(*http.Transport).TLSClientConfig.Clone(), true
		resp, err := client.Get("https://example.com/")
		must(t, err)
		body, err := io.ReadAll(resp.Body)
		must(t, resp.Body.Close())
		if string(body) != "example.com" || resp.ProtoMajor != 2 {
			t.Errorf("%s: got %q over %s, %v", scheme, body, resp.Proto, err)
		}
	}
}

func TestHalfCloseEitherWay(t *testing.T) {
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	r, l := scripted(t, setup{allow: []string{"a.test:22"}})
	for _, inj := range []bool{false, true} {
		first := r.send(connect("a.test:22") + "early").expect(established)
		second := accept(t, l).expect("early")
		if inj {
			first, second = second, first
		}
		for _, ends := range [][2]*wire{{first, second}, {second, first}} {
			go func() {
				_, _ = ends[0].Write(data)
				closeWrite(ends[0])
			}()
			ends[1].expect(string(data)).expectEnd()
		}
	}
}
