package proxy

import (
	"strings"
	"testing"
)

// FuzzHello checks that the name does not depend on how a hello is cut into records.
func FuzzHello(f *testing.F) {
	for _, name := range []string{"a.test", ""} {
		f.Add(helloFor(f, name)[5:])
	}
	f.Fuzz(func(t *testing.T, body string) {
		if len(body) == 0 || len(body) > 4096 {
			return
		}
		record := string([]byte{tlsHandshake, 3, 1, byte(len(body) >> 8), byte(len(body))}) + body
		name, err := serverName(strings.NewReader(record))
		if !strings.Contains(body, name) || err != nil && name != "" {
			t.Fatalf("got %q, %v", name, err)
		}
		if again, againErr := serverName(strings.NewReader(fragment(record))); err == nil && (again != name || againErr != nil) {
			t.Fatalf("whole it names %q, and in fragments %q, %v", name, again, againErr)
		}
	})
}
