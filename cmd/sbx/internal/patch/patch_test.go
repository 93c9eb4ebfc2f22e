//go:build linux && (amd64 || arm64)

package patch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/undo"
)

func version(path string, mode uint32, content string) undo.Version {
	return undo.Version{Path: path, Mode: mode, Size: int64(len(content)), Read: func() ([]byte, error) { return []byte(content), nil }}
}

func randomVersion(random *rand.Rand, path string) undo.Version {
	var content strings.Builder
	for range random.IntN(4) * random.IntN(20) {
		content.WriteString([]string{"a\n", "b\n", "\n", "-- c\r\n", "\x1b[2J\xff", "++ d\n", fmt.Sprintln(random.Uint64())}[random.IntN(7)])
	}
	switch random.IntN(7) {
	case 0:
		return undo.Version{}
	case 1:
		return version(path, unix.S_IFLNK|0o777, fmt.Sprint("target", random.IntN(2)))
	case 2:
		content.WriteString("\x00")
	}
	return version(path, unix.S_IFREG|[]uint32{0o644, 0o755}[random.IntN(2)], content.String())
}

// describe returns what git keeps of a file.
func describe(v undo.Version) string {
	if v.Path == "" {
		return ""
	}
	content, _ := v.Read()
	return gitMode(v) + string(content)
}

func onDisk(path string) undo.Version {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil {
		return undo.Version{}
	} else if target, err := os.Readlink(path); err == nil {
		return version(path, st.Mode, target)
	}
	content, _ := os.ReadFile(path)
	return version(path, st.Mode, string(content))
}

func TestGitAppliesIt(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	var create, change bytes.Buffer
	var files []undo.File
	for i := range 400 {
		name := func() string { return fmt.Sprint([]string{"f", "d/a b", "\"\\\t\n", "é\xff"}[random.IntN(4)], i) }
		f := undo.File{Old: randomVersion(random, name()), New: randomVersion(random, name())}
		files = append(files, f)
		for out, f := range map[*bytes.Buffer]undo.File{&create: {New: f.Old}, &change: f} {
			if err := (Printer{Out: out, Name: strings.Clone}).Patch(f); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, patch := range []*bytes.Buffer{&create, &change} {
		git := exec.Command("git", "apply", "--whitespace=nowarn")
		git.Dir, git.Stdin, git.Env = dir, patch, []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=/nonexistent"}
		if out, err := git.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	for _, f := range files {
		if f.New.Path != "" && describe(onDisk(dir+"/"+f.New.Path)) != describe(f.New) {
			t.Errorf("%q is %q, want %q", f.New.Path, describe(onDisk(dir+"/"+f.New.Path)), describe(f.New))
		}
		if f.Old.Path != "" && f.Old.Path != f.New.Path && onDisk(dir+"/"+f.Old.Path).Path != "" {
			t.Errorf("%q is still there", f.Old.Path)
		}
	}
}

func TestTerminalGetsNoControlCharacters(t *testing.T) {
	var out strings.Builder
	p := Printer{Out: &out, Name: strings.Clone, Terminal: true}
	f := undo.File{New: version("a\x1b]0;x\a", unix.S_IFREG, "\tb\x1b[2J\r\u009b\u202e\xff\n")}
	if err := p.Patch(f); err != nil {
		t.Fatal(err)
	}
	p.Stat([]undo.File{f})
	const name = `a\033]0;x\007"`
	want := `diff --git "a/` + name + ` "b/` + name + "\nnew file mode 100644\n--- /dev/null\n+++ \"b/" + name +
		"\n@@ -0,0 +1,1 @@\n+\t" + `b\x1b[2J\r\u009b\u202e\xff` + "\n \"" + name + " | 1 +\n 1 file changed, 1 insertion(+), 0 deletions(-)\n"
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
