package proxy

import (
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
)

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Skip("descriptors cannot be counted here:", err)
	}
	return len(entries)
}

func TestThousandConnectionsLeakNothing(t *testing.T) {
	const n = 1000
	// The collector would close what the proxy forgot.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	r, l := scripted(t, setup{})
	before, goroutines := descriptors(t), runtime.NumGoroutine()
	var ends []*wire
	for i := range n {
		request := []string{connect("a.test:80") + "GET", socksTo("a.test", "\x00P") + "GET", get("http://a.test/")}[i%3]
		ends = append(ends, r.send(request), accept(t, l).expect("GET"))
	}
	if held := descriptors(t) - before; held > 4*n {
		t.Errorf("%d quiet connections hold %d descriptors, want only their sockets", n, held)
	}
	for _, end := range ends {
		must(t, end.Close())
	}
	eventually(t, "all is released", func() bool { return descriptors(t) <= before && runtime.NumGoroutine() <= goroutines })
}

func TestConnectionLimit(t *testing.T) {
	r, l := scripted(t, setup{adjust: func(s *Server) { s.clients = make(chan struct{}, 1) }})
	first := r.connect("a.test:80")
	r.send(connect("a.test:80")).response(503)
	must(t, first.Close())
	must(t, accept(t, l).Close())
	eventually(t, "the place is free", func() bool { return len(r.clients) == 0 })
	r.connect("a.test:80")
}

func TestSlowHeads(t *testing.T) {
	r, l := scripted(t, setup{adjust: func(s *Server) { s.headerTimeout = 100 * time.Millisecond }})
	request, socks, hello := r.send("GET http://a.te"), r.send("\x05"), r.connect("a.test:443").send("\x16\x03")
	request.response(408)
	socks.expectEnd()
	hello.expect(tlsAccessDenied).expectEnd()
	accept(t, l).expectEnd()
}

func TestIdleCountsBothDirections(t *testing.T) {
	// A busy machine can hold the test itself up for a whole idle time.
	for idle := 500 * time.Millisecond; !outlasts(t, idle); idle *= 2 {
		if idle >= 4*time.Second {
			t.Fatal("a tunnel ended while its server was sending")
		}
	}
}

// outlasts reports whether a tunnel in which only the server speaks stays open
// for longer than idle. If so, it has to end in the silence that follows.
func outlasts(t *testing.T, idle time.Duration) bool {
	r, l := scripted(t, setup{adjust: func(s *Server) { s.idleTimeout = idle }})
	mute, client, server := r.send(""), r.connect("a.test:80"), accept(t, l)
	for range 30 {
		_, _ = server.Write([]byte("x")) // the read tells of a failure
		if got, _ := client.in.ReadByte(); got != 'x' {
			return false
		}
		time.Sleep(idle / 20)
	}
	client.expectEnd()
	server.expectEnd()
	mute.expectEnd()
	return true
}

func TestCloseEndsAllThoughDecideBlocks(t *testing.T) {
	asked, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	r, l := scripted(t, setup{adjust: func(s *Server) {
		decide := s.config.Decide
		s.config.Decide = func(q policy.Request) policy.Decision {
			if q.Host == "slow.test" {
				close(asked)
				<-release
			}
			return decide(q)
		}
	}})
	waiting := r.send(connect("slow.test:80"))
	<-asked
	client, server := r.connect("a.test:80"), accept(t, l)
	must(t, r.Close())
	for _, end := range []*wire{waiting, client, server} {
		end.expectEnd()
	}
	must(t, r.Serve(listen(t)))
}

// source serves size bytes, in chunks if the path says so.
func source(t testing.TB, size int) string {
	block := make([]byte, 1<<20)
	return web(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/chunked" {
			w.Header().Set("Content-Length", strconv.Itoa(size))
		}
		for range size / len(block) {
			_, _ = w.Write(block)
		}
	})
}

var downloads = []struct{ name, path, via string }{
	{"direct", "/", ""}, {"connect", "/", "connect"}, {"plain", "/", "plain"},
	{"direct-chunked", "/chunked", ""}, {"plain-chunked", "/chunked", "plain"},
}

func download(t testing.TB, r *rig, origin, path, via string, size int) {
	var w *wire
	switch via {
	case "connect":
		w = r.connect("a.test:80")
	case "plain":
		w, path = r.send(""), "http://a.test"+path
	default:
		w = dial(t, origin)
	}
	defer shut(w)
	resp, err := http.ReadResponse(w.send("GET "+path+" HTTP/1.1\r\nHost: a.test\r\n\r\n").in, nil)
	must(t, err)
	defer shut(resp.Body)
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, resp.Body, make([]byte, 128<<10))
	if err != nil || n != int64(size) {
		t.Fatalf("got %d of %d bytes: %v", n, size, err)
	}
}

func TestMemoryIsFlat(t *testing.T) {
	const size = 64 << 20
	origin := source(t, size)
	r := start(t, setup{allow: []string{"a.test"}, origin: origin})
	for _, d := range downloads {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		download(t, r, origin, d.path, d.via, size)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > size/16 {
			t.Errorf("%s allocated %d bytes to pass %d", d.name, used, size)
		}
	}
}

func BenchmarkDownload(b *testing.B) {
	const size = 1 << 30
	origin := source(b, size)
	for _, d := range downloads {
		b.Run(d.name, func(b *testing.B) {
			r := start(b, setup{allow: []string{"a.test"}, origin: origin})
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				download(b, r, origin, d.path, d.via, size)
			}
		})
	}
}
