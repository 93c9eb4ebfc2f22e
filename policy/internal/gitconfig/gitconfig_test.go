package gitconfig

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var samples = []struct {
	text string
	want []Setting
}{
	{"[Core]\n\tHooksPath = a b  \n", []Setting{{"core", "hookspath", "a b"}}},
	{"\ufeff[core]\r\n\r\nx=1\r\n", []Setting{{"core", "x", "1"}}},
	{"[core] x = 1 ; why\n[a][b]y=2#", []Setting{{"core", "x", "1"}, {"b", "y", "2"}}},
	{`[includeIf "gitdir:a]\"b"]path=c`, []Setting{{"includeif", "path", "c"}}},
	{"[submodule.Old]\npath=c", []Setting{{"submodule", "path", "c"}}},
	{"[a]\nx = \" b;#\" c\\\n d\\t\\\\\\\"\n", []Setting{{"a", "x", " b;# c d\t\\\""}}},
	{"[a]\nflag\n# x = 1 \\\ny =\n", []Setting{{"a", "y", ""}}},
}

func TestParse(t *testing.T) {
	for _, s := range samples {
		if got := Parse(s.text); !slices.Equal(got, s.want) {
			t.Errorf("%q: got %q, want %q", s.text, got, s.want)
		}
	}
	if got := Parse("[a]\n!broken\nx=1"); !slices.Equal(got, []Setting{{"a", "x", "1"}}) {
		t.Errorf("after a broken line: got %q", got)
	}
}

// byGit returns git's own reading, and whether git accepts the text.
func byGit(dir, text string) ([]Setting, bool) {
	cmd := exec.Command("git", "config", "--file", "-", "--list", "-z")
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(text)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	var settings []Setting
	for entry := range strings.SplitSeq(string(out), "\x00") {
		if name, value, ok := strings.Cut(entry, "\n"); ok {
			parts := strings.Split(name, ".")
			settings = append(settings, Setting{parts[0], parts[len(parts)-1], value})
		}
	}
	return settings, err == nil
}

func TestParseAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	var texts []string
	for _, s := range samples {
		texts = append(texts, s.text)
	}
	// No bare tab inside a value: git 2.45 stopped turning it into a space.
	pieces := []string{
		"\nk=", "\n\tKey-2 = ", "\nflag\n", "\n[B]", "\n[c \"d]\\\"\"] ", "\n[e.F]\r\n", "v", "é", " ", "  ",
		`" q;"`, `""`, `\"`, `\\`, `\n`, "\\\n", "\\\r\n", "#", ";", "=", "[",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		text := "[a]\nk="
		for range 8 {
			text += pieces[random.IntN(len(pieces))]
		}
		texts = append(texts, text+"\n")
	}
	dir, accepted := t.TempDir(), 0
	for i, text := range texts {
		want, ok := byGit(dir, text)
		if !ok && i >= len(samples) {
			continue
		}
		accepted++
		if got := Parse(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, git %q", text, got, want)
		}
	}
	if accepted < len(texts)/4 {
		t.Errorf("git accepted only %d of %d texts", accepted, len(texts))
	}
}
