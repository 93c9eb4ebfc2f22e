package proxy

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

const noContent = "HTTP/1.1 204 No Content\r\n\r\n"

func crlf(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }

func TestRequestAsTheServerSeesIt(t *testing.T) {
	for name, c := range map[string]struct{ sent, want string }{
		"nothing added":  {"GET http://a.test HTTP/1.1\n\n", "GET / HTTP/1.1\nHost: a.test\n\n"},
		"other host":     {"GET http://a.test/ HTTP/1.1\nHost: b.test\n\n", "GET / HTTP/1.1\nHost: a.test\n\n"},
		"user as host":   {"GET http://b.test@a.test:80?q HTTP/1.1\n\n", "GET /?q HTTP/1.1\nHost: a.test\n\n"},
		"path spelling":  {"GET http://a.test//@s%2fp/../{x}|?a=;%zz HTTP/1.1\n\n", "GET //@s%2fp/../{x}|?a=;%zz HTTP/1.1\nHost: a.test\n\n"},
		"address, port":  {"GET http://[2001:db8::1]:81/ HTTP/1.1\n\n", "GET / HTTP/1.1\nHost: [2001:db8::1]:81\n\n"},
		"folded header":  {"GET http://a.test/ HTTP/1.1\nX: 1\n Host: b.test\n\n", "GET / HTTP/1.1\nHost: a.test\nX: 1 Host: b.test\n\n"},
		"upgrade to h2c": {"GET http://a.test/ HTTP/1.1\nConnection: Upgrade\nUpgrade: h2c\n\n", "GET / HTTP/1.1\nHost: a.test\n\n"},
		"hop by hop": {
			"GET http://a.test/ HTTP/1.1\nProxy-Authorization: x\nProxy-Connection: x\nConnection: y\nY: 1\nAuthorization: z\n\n",
			"GET / HTTP/1.1\nHost: a.test\nAuthorization: z\n\n",
		},
		"length named in Connection": {
			"PUT http://a.test/ HTTP/1.1\nConnection: content-length\nContent-Length: 2\n\nhi",
			"PUT / HTTP/1.1\nHost: a.test\nContent-Length: 2\n\nhi",
		},
		"two framings": {
			"PUT http://a.test/ HTTP/1.1\nContent-Length: 1\nTransfer-Encoding: chunked\n\n2;x\nhi\n0\nHost: b.test\nSum: 1\n\n",
			"PUT / HTTP/1.1\nHost: a.test\nTransfer-Encoding: chunked\n\n2\nhi\n0\nSum: 1\n\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, l := scripted(t, setup{allow: []string{"a.test", "[2001:db8::1]:81"}})
			client := r.send(crlf(c.sent))
			must(t, client.CloseWrite())
			server := accept(t, l).expect(crlf(c.want))
			server.expectEnd()
			server.send(noContent)
			client.expect(noContent).expectEnd()
		})
	}
}

func TestResponseAsTheClientSeesIt(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\nTrailer: Sum\nTransfer-Encoding: chunked\n\n2\nhi\n0\nSum: 1\n\n"
	for name, c := range map[string]struct{ request, sent, want string }{
		"trailer":     {"GET 1.1", chunked, chunked},
		"old client":  {"GET 1.0", "HTTP/1.1 100 Continue\n\n" + chunked, "HTTP/1.1 200 OK\nConnection: close\n\nhi"},
		"until close": {"GET 1.1", "HTTP/1.0 200 Fine\n\nhi", "HTTP/1.1 200 Fine\nConnection: close\n\nhi"},
		"head":        {"HEAD 1.1", "HTTP/1.1 200 OK\nContent-Length: 9\n\n", ""},
		"unchanged":   {"GET 1.1", "HTTP/1.1 304 Not Modified\nContent-Length: 9\n\n", ""},
		"redirect":    {"GET 1.1", "HTTP/1.1 302 Found\nContent-Length: 0\nLocation: http://b.test/\n\n", ""},
		"cut short":   {"GET 1.1", "HTTP/1.1 200 OK\nContent-Length: 9\n\nhi", ""},
		"chunks cut":  {"GET 1.1", "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nhi\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r, l := scripted(t, setup{})
			client := r.send(strings.Replace(c.request, " ", " http://a.test/ HTTP/", 1) + "\r\n\r\n")
			must(t, client.CloseWrite())
			must(t, accept(t, l).send(crlf(c.sent)).CloseWrite())
			if c.want == "" {
				c.want = c.sent
			}
			client.expect(crlf(c.want)).expectEnd()
		})
	}
}

func TestBrokenChunksEndTheRequest(t *testing.T) {
	for _, chunks := range []string{"-1\n", "+2\nhi\n", "0x2\nhi\n", "\n", "ffffffffffffffff\n", "1\nhi\n", "2;" + strings.Repeat("x", bufferSize) + "\nhi\n"} {
		r, l := scripted(t, setup{})
		r.send(crlf("PUT http://a.test/ HTTP/1.1\nTransfer-Encoding: chunked\n\n" + chunks + "0\n\nGET / HTTP/1.1\nHost: b.test\n\n"))
		if got := accept(t, l).rest(); !strings.HasPrefix(got, "PUT") || strings.Contains(got, "0\r\n") || strings.Contains(got, "b.test") {
			t.Errorf("after %.20q the server got %q", chunks, got)
		}
	}
}

func TestLargeBodiesArriveWhole(t *testing.T) {
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	r := start(t, setup{allow: []string{"a.test"}, origin: web(t, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if req.ContentLength > 0 {
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		}
		for size := 1; len(body) > 0; size += size/8 + 1 {
			n, _ := w.Write(body[:min(size, len(body))])
			if body = body[n:]; http.NewResponseController(w).Flush() != nil {
				return
			}
		}
	})})
	client := r.httpClient("http")
	// A reader of unknown length is sent in chunks.
	for _, body := range []io.Reader{bytes.NewReader(data), io.MultiReader(bytes.NewReader(data)), bytes.NewReader(data)} {
		resp, err := client.Post("http://a.test/", "", body)
		must(t, err)
		got, err := io.ReadAll(resp.Body)
		must(t, resp.Body.Close())
		if !bytes.Equal(got, data) {
			t.Errorf("%T: got %d bytes that differ, %v", body, len(got), err)
		}
	}
}

func TestBadRequests(t *testing.T) {
	r, _ := scripted(t, setup{allow: []string{"*.test", "127.0.0.1"}})
	for request, status := range map[string]int{
		"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n": 400,
		get("https://a.test/"):                   400,
		get("http://a.test:0/"):                  400,
		get("http://a.test:65616/"):              400,
		get("http://127.1/"):                     400,
		get("http://\u212a.test/"):               400,
		connect("a.test"):                        400,
		connect("b.example\x00.a.test:443"):      400,
		connect("b.example/.a.test:443"):         400,
		connect("[fe80::1%25x]:443"):             400,
		"\x04\x01\x00\x50":                       400,
		"\x16\x03\x01":                           400,
		"PRI * HTTP/2.0\r\n\r\n":                 505,

		crlf("GET http://a.test/ HTTP/1.1\nHost : b.test\n\n"):                                  400,
		crlf("GET http://a.test/ HTTP/1.1\nHost: a.test\nHost: b.test\n\n"):                     400,
		crlf("PUT http://a.test/ HTTP/1.1\nContent-Length: 1\nContent-Length: 2\n\n"):           400,
		crlf("GET http://a.test/ HTTP/1.1\nX: " + strings.Repeat("x", maxHeaderBytes) + "\n\n"): 431,
	} {
		body := r.send(request).response(status)
		if strings.ContainsFunc(strings.TrimSuffix(body, "\n"), func(c rune) bool { return c < ' ' || c > '~' }) {
			t.Errorf("the answer is not plain text: %q", body)
		}
	}
	r.saw("resolved")
	r.saw("dialed")
}

func TestBadResponses(t *testing.T) {
	for _, response := range []string{
		"", "SSH-2.0\n", "HTTP/1.1 101 Switching Protocols\n\n",
		"HTTP/1.1 200 OK\nX: " + strings.Repeat("x", maxHeaderBytes) + "\n\n",
	} {
		r, l := scripted(t, setup{})
		client, server := r.send(get("http://a.test/")), accept(t, l)
		_, _ = server.Write([]byte(crlf(response))) // the proxy need not read it all
		closeWrite(server)
		client.response(502)
	}
}

func TestEachKeptRequestIsJudged(t *testing.T) {
	r := start(t, setup{allow: []string{"a.test", "c.test"}, origin: web(t, sayHost)})
	big := "GET http://a.test/ HTTP/1.1\r\nX: " + strings.Repeat("x", maxHeaderBytes-100) + "\r\n\r\n"
	client := r.send(big + big + get("http://c.test/") + get("http://b.test/") + get("http://a.test/"))
	for _, want := range []string{"a.test", "a.test", "c.test"} {
		if got := client.response(200); got != want {
			t.Errorf("reached %s, want %s", got, want)
		}
	}
	client.response(403)
	client.expectEnd()
	r.saw("resolved", "a.test", "c.test")
}

func TestServerDropsKeptConnection(t *testing.T) {
	r, l := scripted(t, setup{})
	const seen = "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
	client := r.send(get("http://a.test/"))
	server := accept(t, l).expect(seen).send(noContent)
	client.expect(noContent).send(get("http://a.test/"))
	must(t, server.expect(seen).Close())
	// A 502 would keep the client from trying again.
	client.expectEnd()
}

func TestBodiesStream(t *testing.T) {
	for framing, piece := range map[string]string{"Content-Length: 4": "hi", "Transfer-Encoding: chunked": "9\r\nh"} {
		r, l := scripted(t, setup{})
		client := r.send(crlf("PUT http://a.test/ HTTP/1.1\nExpect: 100-continue\n" + framing + "\n\n"))
		server := accept(t, l)
		for line := ""; line != "\r\n"; {
			var err error
			line, err = server.in.ReadString('\n')
			must(t, err)
		}
		for _, head := range []string{crlf("HTTP/1.1 100 Continue\n\n"), crlf("HTTP/1.1 200 OK\n" + framing + "\n\n")} {
			server.send(head)
			client.expect(head)
		}
		for range 2 {
			client.send(piece)
			server.expect(piece).send(piece)
			client.expect(piece)
		}
	}
}

const (
	upgradeHeaders = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	switched       = "HTTP/1.1 101 Switching Protocols\r\n" + upgradeHeaders
)

func TestUpgrade(t *testing.T) {
	r, l := scripted(t, setup{})
	client := r.send("GET http://a.test/ HTTP/1.1\r\n" + upgradeHeaders + "early")
	server := accept(t, l).expect("GET / HTTP/1.1\r\nHost: a.test\r\n" + upgradeHeaders).send(switched + "first")
	client.expect(switched + "first").send("second")
	server.expect("earlysecond")
}

func TestDeclinedUpgradeOpensNothing(t *testing.T) {
	r := start(t, setup{allow: []string{"a.test"}, origin: web(t, sayHost)})
	client := r.send("GET http://a.test/ HTTP/1.1\r\n" + upgradeHeaders + get("http://b.test/"))
	client.response(200)
	client.response(403)
}
