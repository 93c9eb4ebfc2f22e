package explain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

func TestRandomNames(t *testing.T) {
	a := Advisor{Command: ReadCommand([]string{"tool", "Ab3xQz9", "report", "x.XXXXXX"}, "/nowhere", func(string) string { return "" })}
	for name, fixed := range map[string]string{
		"sedabcdef": "sed", "tmp.abcdefghij": "tmp.", "x.abcdef": "x.", ".report.abcdef": ".report.", "out-a8Kq2Z.txt": "out-", "go-build123456789": "go-build",
		"README.md": "", "MyProject": "", "report2024.txt": "", "sediment": "", "Ab3xQz9": "", "package-lock.json": "", "": "",
	} {
		if start, random := a.randomPart(name); random != (fixed != "") || name[:start] != fixed {
			t.Errorf("%q: random is %v, after %q", name, random, name[:start])
		}
	}
}

func TestWithheld(t *testing.T) {
	env, passed := []string{"KEY=1", "KEY_2=1", "HOME=/h", "low=1", "_=x", "=C:"}, []string{"HOME=/h"}
	for text, want := range map[string][]string{
		"echo $KEY $HOME $_": {"KEY"}, "${KEY_2:?}": {"KEY_2"}, "printenv KEY": {"KEY"}, "$low": {"low"},
		"low MONKEY KEYS a/KEY": nil, "KEY=1; echo $KEY": nil, "": nil,
	} {
		if got := Withheld([]string{text}, env, passed, true); !slices.Equal(got, want) {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestLogIsBoundedAndCountsWhatItForgets(t *testing.T) {
	const n = 12_000
	var l Log
	long := "/" + strings.Repeat("d", 4000)
	for i := range n {
		l.Add(policy.Request{Op: policy.Create, Path: fmt.Sprint(long, "/", i)}, policy.Decision{})
	}
	events, forgotten := l.latestFirst()
	if forgotten == 0 || len(events)+forgotten != n || !strings.HasSuffix(events[0].Path, "/11999") {
		t.Errorf("%d kept, %d forgotten", len(events), forgotten)
	}
}
