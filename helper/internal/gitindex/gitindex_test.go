package gitindex

import (
	"bytes"
	"encoding/binary"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// index has git write one with the given names.
func index(t testing.TB, format, version string, names ...string) []byte {
	dir := t.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_INDEX_VERSION=" + version}
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("git %q: %v", args, err)
		}
		return strings.TrimSpace(string(out))
	}
	git("init", "--object-format="+format)
	empty := git("hash-object", "-w", "--stdin")
	for _, name := range names {
		git("update-index", "--add", "--cacheinfo", "100644,"+empty+","+name)
	}
	git("update-index", "--skip-worktree", names[0]) // an entry with extended flags
	git("write-tree")                                // an extension
	data, err := os.ReadFile(dir + "/.git/index")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSafe(t *testing.T) {
	long := strings.Repeat(strings.Repeat("d", 99)+"/", 45) + "f"
	for format, size := range map[string]int{"sha1": 20, "sha256": 32} {
		for _, version := range []string{"2", "4"} {
			data := index(t, format, version, "a", "a..b/.github/c", long, "w/QQ/x", "x/QGIT/y", "Qetc/z")
			if !Safe(data, size) {
				t.Errorf("%s, version %s: git's own index is refused", format, version)
			}
			for from, to := range map[string]string{"QQ": "..", "QGIT": ".GIT", "Qetc": "/etc"} {
				if Safe(bytes.Replace(data, []byte(from), []byte(to), 1), size) {
					t.Errorf("%s, version %s: a path with %s passes", format, version, to)
				}
			}
			if Safe(data[:len(data)/2], size) || Safe(data, 52-size) {
				t.Errorf("%s, version %s: an index that cannot be read to its end passes", format, version)
			}
		}
	}
}

// compressed returns an index of version 4 that has first, and then count
// entries that each drop some bytes of the name before and add others.
func compressed(first string, count, drop int, add string) []byte {
	data := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x04"), uint32(count+1))
	length := 0
	entry := func(drop int, add string) {
		length += len(add) - drop
		data = binary.BigEndian.AppendUint16(append(data, make([]byte, statSize+20)...), uint16(min(length, lengthMask)))
		data = append(append(append(data, byte(drop)), add...), 0)
	}
	entry(0, first)
	for range count {
		entry(drop, add)
	}
	return append(data, make([]byte, 20)...)
}

func TestNamesThatShareAPrefix(t *testing.T) {
	for name, safe := range map[string]bool{".git": false, "..": false, ".git/x": false, "../x": false, "x.git": true, "long..": true, ".github/x": true} {
		for _, folder := range []string{"", "a/", "some/folder/"} {
			whole := folder + name
			for keep := range len(whole) + 1 {
				first := whole[:keep] + "Q"
				if got := Safe(compressed(first, 1, 1, whole[keep:]), 20); got != safe {
					t.Errorf("%q after %q: safe is %v", whole, first, got)
				}
			}
		}
	}
	// These names add up to 100 GB, and sbx cannot end while it checks an index.
	if !Safe(compressed(strings.Repeat("a/", 1<<19), 100_000, 0, "b"), 20) {
		t.Error("long proper names are refused")
	}
}

func FuzzSafe(f *testing.F) {
	f.Add(index(f, "sha1", "2", "a", "b/c"))
	f.Add(index(f, "sha1", "4", "a", "b/c"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.HasPrefix(data, []byte("DIRC")) && len(data) >= headerSize && len(data) < headerSize+20 && Safe(data, 20) {
			t.Fatal("an index without its checksum passes")
		}
		Safe(data, 32)
	})
}
