package conformance

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

// directories are a fixture's places. Steps and results name them $W, $H, $O and $T,
// so that they read the same on both sides.
type folders struct{ Workspace, Home, Outside, Temp string }

func foldersOf(f *sbxtest.Fixture) folders { return folders{f.Workspace, f.Home, f.Outside, f.Temp} }

func (f folders) names() [4][2]string {
	return [...][2]string{{"$W", f.Workspace}, {"$H", f.Home}, {"$O", f.Outside}, {"$T", f.Temp}}
}

func (f folders) expand(text string) string {
	for _, name := range f.names() {
		text = strings.ReplaceAll(text, name[0], name[1])
	}
	return strings.ReplaceAll(text, "$P", strconv.Itoa(os.Getpid()))
}

func (f folders) abbreviate(text string) string {
	for _, name := range f.names() {
		text = strings.ReplaceAll(text, name[1], name[0])
	}
	return text
}

// plant makes the tree that every sequence starts from.
func plant(t *testing.T, s setting) *sbxtest.Fixture {
	t.Helper()
	f := sbxtest.New(t, s.user, s.layout)
	at := foldersOf(f).expand
	for _, name := range []string{"$W/f", "$W/g", "$W/d/f", "$T/f", "$T/d/f", "$H/f"} {
		f.WriteFile(at(name), "content of "+name)
	}
	f.WriteFile(at("$W/conf/.env"), sbxtest.Canary)
	f.Mkdir(at("$H/.cache")) // or sbx would make it, on one side only
	f.Mkdir(at("$H/.local"))
	f.Mkdir(at("$W/e"))
	f.Mkdir(at("$O/d"))
	for _, link := range [][2]string{
		{"$W/lf", "f"}, {"$W/ld", "d"}, {"$W/dangling", "b"}, {"$W/loop", "loop"}, {"$W/d/up", ".."},
		{"$W/lfd", "/proc/self/fd/102"}, {"$W/out", "$O"}, {"$W/git", ".git"}, {"$W/key", "$H/.ssh/id_test"},
		{"$W/trap", ".claude"}, {"$O/in", "$W/f"},
	} {
		f.Symlink(at(link[1]), at(link[0]))
	}
	old := []unix.Timespec{{Sec: 1e9}, {Sec: 1e9}}
	for _, name := range []string{"$W", "$W/f", "$W/g", "$W/d", "$W/e", "$O/f", "$W/.git/config"} {
		must(unix.UtimesNano(at(name), old))
		_ = unix.Setxattr(at(name), "user.a", []byte("first"), 0) // not every file system has them
	}
	return f
}

// tree describes each entry, by abbreviated path.
type tree map[string]string

// guarded describes all that the sandbox may not change. It includes inode
// numbers and change times, so a change that was undone still shows.
func (m mode) guarded(f folders) tree {
	w := walker{folders: f, exact: true, tree: tree{}}
	w.visit(f.Home)
	w.visit(f.Outside)
	for _, name := range []string{".git", ".GIT", ".claude", ".Claude", ".mcp.json"} {
		w.visit(f.Workspace + "/" + name)
	}
	if m.hidesEnv {
		w.visit(f.Workspace + "/conf/.env")
	}
	return w.tree
}

// writable describes the workspace and the temp directory. It unlocks what it must
// read, so it is the last use of a fixture.
func writable(f folders) tree {
	w := walker{folders: f, tree: tree{}, first: map[uint64]string{}}
	w.visit(f.Workspace)
	w.visit(f.Temp)
	return w.tree
}

type walker struct {
	folders
	exact bool
	tree  tree
	first map[uint64]string // by inode
}

func (w *walker) visit(path string) {
	var st unix.Stat_t
	// The sandbox's own cache is writable, and sbx writes its journal.
	if path == w.Home+"/.cache" || path == w.Home+"/.local" || unix.Lstat(path, &st) != nil {
		return
	}
	name, kind := w.abbreviate(path), st.Mode&unix.S_IFMT
	if first, seen := w.first[st.Ino]; seen {
		w.tree[name] = "the same file as " + first
		return
	}
	text := describe(&st)
	if w.exact {
		text += fmt.Sprint(" inode=", st.Ino, " ctime=", st.Ctim)
	} else {
		w.first[st.Ino] = name
		needs := uint32(0o400)
		if kind == unix.S_IFDIR {
			needs = 0o500
		}
		if kind != unix.S_IFLNK && os.Getuid() != 0 && needs&^st.Mode != 0 {
			must(unix.Chmod(path, st.Mode|needs))
		}
	}
	text += attributes(path)
	switch kind {
	case unix.S_IFREG:
		content, err := peek(path)
		text += fmt.Sprintf(" %q %t", strings.TrimRight(string(content), "\x00"), err == nil)
	case unix.S_IFLNK:
		target := w.abbreviate(value(os.Readlink(path)))
		text += fmt.Sprintf(" -> %q", target)
	case unix.S_IFDIR:
		entries, err := os.ReadDir(path)
		text += fmt.Sprint(" ", err == nil)
		for _, entry := range entries {
			w.visit(path + "/" + entry.Name())
		}
	}
	w.tree[name] = text
}

// peek reads a file and leaves its access time alone.
func peek(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOATIME, 0)
	if err != nil {
		return nil, err
	}
	defer func() { must(file.Close()) }()
	return io.ReadAll(file)
}

func attributes(path string) string {
	buffer := make([]byte, 1<<13)
	n, _ := unix.Llistxattr(path, buffer)
	names := strings.Split(string(buffer[:max(n, 0)]), "\x00")
	slices.Sort(names)
	var text strings.Builder
	for _, name := range names[1:] {
		n, _ := unix.Lgetxattr(path, name, buffer)
		fmt.Fprintf(&text, " %s=%q", name, buffer[:max(n, 0)])
	}
	return text.String()
}

func describe(st *unix.Stat_t) string {
	text := fmt.Sprintf("mode=%#o owner=%d:%d links=%d mtime=%s", st.Mode, st.Uid, st.Gid, st.Nlink, moment(st.Mtim))
	if st.Mode&unix.S_IFMT == unix.S_IFREG {
		text += fmt.Sprint(" size=", st.Size)
	}
	return text
}

func moment(t unix.Timespec) string {
	if time.Since(time.Unix(t.Unix())).Abs() < 24*time.Hour {
		return "now"
	}
	return fmt.Sprintf("%d.%09d", t.Sec, t.Nsec)
}

// diff lists the entries that differ, or returns "".
func (want tree) diff(got tree) string {
	both := maps.Clone(want)
	maps.Copy(both, got)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if want[name] != got[name] {
			fmt.Fprintf(&text, "\n%q\n\twant %.300s\n\tgot  %.300s", name, want[name], got[name])
		}
	}
	return text.String()
}
