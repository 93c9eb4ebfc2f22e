package session_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

func record(text string, limit, piece int, compact bool) session.Result {
	return session.Record(limit, compact, func(stdout, _ io.Writer) transform.Result {
		for part := range slices.Chunk([]byte(text), piece) {
			_, _ = stdout.Write(part)
		}
		return transform.Result{}
	})
}

func TestHeadAndTail(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		letters := make([]byte, random.IntN(200))
		for i := range letters {
			letters[i] = byte('a' + random.IntN(26))
		}
		text, limit := string(letters), 1+random.IntN(60)
		want, over := text, len(text)-limit
		if over > 0 {
			want = fmt.Sprintf("%s\n[sbx: %d bytes left out]\n%s", text[:limit/2], over, text[limit/2+over:])
		}
		if r := record(text, limit, 1+random.IntN(80), false); r.Stdout != want || r.Truncated != (over > 0) {
			t.Fatalf("limit %d: got %q, want %q", limit, r.Stdout, want)
		}
		if r := record(strings.Repeat("é€😀", 30), limit, 7, false); !utf8.ValidString(r.Stdout) {
			t.Fatalf("limit %d splits a character: %q", limit, r.Stdout)
		}
	}
}

func TestCompaction(t *testing.T) {
	long := strings.Repeat("x", 200<<10) + "\n"
	for text, want := range map[string]string{
		"\x1b[1;31merror\x1b(B\x1b[m: é\r\n":         "error: é\n",
		"10%\r50%\r100%\ndone":                       "[sbx: 2 overwritten by the next line]\n100%\ndone",
		"a,1\rb,2\r":                                 "[sbx: 1 overwritten by the next line]\nb,2",
		"Building [=> ]\r\x1b[Kwarning\n":            "warning\n",
		"⠙\x1b[1G\x1b[0K\nadded\n":                   "\nadded\n",
		"a\x1b[K\n":                                  "a\n",
		"wait |\b/\bok\n":                            "wait ok\n",
		"\x1b]8;;file:///a\x1b\\link\x1b]8;;\a\n":    "link\n",
		"\x1b]never closed\nFAIL\x1b[\nFAIL 2\x1b]!": "never closed\nFAIL\nFAIL 2!",
		"fatal: disk full\r\x1b[K":                   "fatal: disk full",
		"a\na\nb\na\n":                               "a\na\nb\na\n",
		strings.Repeat("retry\n", 100) + "FAIL":      "retry\n[sbx: the line above, 100 times in all]\nFAIL",
		strings.Repeat("FAIL\n", 100):                "FAIL\n[sbx: the line above, 100 times in all]\n",
		long + long:                                  long + long,
	} {
		for _, piece := range []int{1, 3, len(text)} {
			if r := record(text, 1<<20, piece, true); r.Stdout != want || r.SavedBytes != int64(max(len(text)-len(want), 0)) {
				t.Errorf("%.60q: got %.60q, saved %d; want %.60q", text, r.Stdout, r.SavedBytes, want)
			}
		}
	}
}
