package nettest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Each round runs bare and inside in turn, and the medians are reported, so that
// a busy machine weighs on both alike. Run with -benchtime 9x.

// withPeak adds the most memory, in KiB, that the parent has used. Inside, that is the helper.
func withPeak(rate float64) string {
	_, peak, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", os.Getppid())))), "VmHWM:")
	return fmt.Sprint(rate, " ", strings.Fields(peak)[0])
}

// churn returns how many connections a second it makes to a server of its own.
func churn([]string) (string, error) {
	const count = 5000
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for {
			_ = must(l.Accept()).Close()
		}
	}()
	addr, start := l.Addr().String(), time.Now()
	for range count {
		must(dial("tcp", addr))
	}
	return withPeak(count / time.Since(start).Seconds()), nil
}

// download returns the megabytes a second at which it reads a URL.
func download(a []string) (string, error) {
	start := time.Now()
	res := must(fetch(a[0]))
	defer res.Body.Close()
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, res.Body, make([]byte, 256<<10))
	if res.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d", res.StatusCode)
	}
	return withPeak(float64(n) / 1e6 / time.Since(start).Seconds()), err
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func compare(b *testing.B, unit, flags string, act ...string) {
	r := newRig(b, currentUser())
	var peak float64
	rate := func(flags string) (value float64) {
		var memory float64
		got := r.act(flags, act...)
		if _, err := fmt.Sscan(got.out, &value, &memory); err != nil {
			b.Fatal(got.out, got.err)
		}
		if flags != bare {
			peak = max(peak, memory)
		}
		return value
	}
	var outside, inside, ratios []float64
	for b.Loop() {
		out, in := rate(bare), rate(flags)
		outside, inside, ratios = append(outside, out), append(inside, in), append(ratios, in/out)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(outside), "bare-"+unit)
	b.ReportMetric(median(inside), unit)
	b.ReportMetric(median(ratios), "of-bare")
	b.ReportMetric(peak/1024, "helper-MiB")
}

func BenchmarkOwnConnections(b *testing.B) { compare(b, "conn/s", "", "churn") }

// The small size is there to show that memory does not grow with the download.
func BenchmarkProxyDownload(b *testing.B) {
	for _, megabytes := range []int{10, 1000} {
		for _, scheme := range []string{"http", "socks5"} {
			b.Run(fmt.Sprintf("%dMB/%s", megabytes, scheme), func(b *testing.B) {
				block := make([]byte, 1e6)
				s := serveHTTP(b, "127.0.0.1:0", func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Length", strconv.Itoa(megabytes*len(block)))
					for range megabytes {
						_, _ = w.Write(block)
					}
				})
				compare(b, "MB/s", "--allow-host "+s.addr+" --env SCHEME="+scheme, "download", "http://"+s.addr)
			})
		}
	}
}
