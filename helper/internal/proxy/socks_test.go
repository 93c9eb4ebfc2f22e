package proxy

import (
	"bytes"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy/allowlist"
)

const greeting = "\x05\x02\x02\x00"

func socksTo(name, port string) string {
	return greeting + "\x05\x01\x00\x03" + string([]byte{byte(len(name))}) + name + port
}

func socksReply(code socksCode) string {
	return "\x05\x00\x05" + string([]byte{byte(code)}) + "\x00\x01\x00\x00\x00\x00\x00\x00"
}

var socksCases = []struct {
	request string
	code    socksCode
	dialed  []string
}{
	{socksTo("A.test", "\x00P"), socksSucceeded, []string{publicAddr + ":80"}},
	{greeting + "\x05\x01\x00\x01\xc0\x00\x02\x01\x00P", socksSucceeded, []string{"192.0.2.1:80"}},
	{greeting + "\x05\x01\x00\x04" + string(netip.MustParseAddr("::ffff:192.0.2.1").AsSlice()) + "\x00P", socksSucceeded, []string{"192.0.2.1:80"}},
	{greeting + "\x05\x01\x00\x01\xc0\x00\x02\x02\x00P", socksNotAllowed, nil},
	{socksTo("b.example", "\x00P"), socksNotAllowed, nil},
	{socksTo("b.example\x00.a.test", "\x00P"), socksNotAllowed, nil},
	{socksTo("", "\x00P"), socksNotAllowed, nil},
	{socksTo("a.test", "\x00\x16"), socksNotAllowed, nil},
	{greeting + "\x05\x02\x00\x01\xc0\x00\x02\x01\x00P", socksBadCommand, nil},
	{greeting + "\x05\x03\x00\x01\xc0\x00\x02\x01\x00P", socksBadCommand, nil},
	{greeting + "\x05\x01\x00\x09", socksBadAddress, nil},
}

func TestSOCKS(t *testing.T) {
	for _, c := range socksCases {
		r, l := scripted(t, setup{allow: []string{"*.test", "192.0.2.1"}})
		client := r.send(c.request + "early").expect(socksReply(c.code))
		if c.code == socksSucceeded {
			must(t, accept(t, l).expect("early").Close())
		} else {
			r.saw("resolved")
		}
		client.expectEnd()
		r.saw("dialed", c.dialed...)
	}
}

func TestSOCKSFailures(t *testing.T) {
	r, l := scripted(t, setup{})
	r.send("\x05\x01\x02").expect("\x05\xff").expectEnd()

	r.send(socksTo("a.test", "\x01\xbb") + helloFor(t, "b.test")).expect(socksReply(socksSucceeded) + tlsAccessDenied).expectEnd()
	accept(t, l).expectEnd()

	must(t, l.Close())
	r.send(socksTo("a.test", "\x00P")).expect(socksReply(socksRefused)).expectEnd()
}

func FuzzReadSOCKS(f *testing.F) {
	for _, c := range socksCases {
		f.Add([]byte(c.request))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bytes.NewReader(data)
		got, err := readSOCKS(in, io.Discard)
		if err != nil {
			return
		}
		if host, err := allowlist.ParseHost(got.host); err != nil || host != got.host || got.port == 0 || strings.ContainsAny(host, "\x00\r\n /@") {
			t.Fatalf("accepted %q", got)
		}
		used := data[:len(data)-in.Len()]
		if port := used[len(used)-2:]; uint16(port[0])<<8|uint16(port[1]) != got.port {
			t.Fatalf("read past the request: %q", used)
		}
		if _, err := readSOCKS(bytes.NewReader(used[:len(used)-1]), io.Discard); err == nil {
			t.Fatalf("accepted a part of %q", used)
		}
	})
}
