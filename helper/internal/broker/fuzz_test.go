//go:build linux && (amd64 || arm64)

package broker

import (
	"encoding/binary"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/allowlist"
)

// ownCall is a call of this very process.
func ownCall(t testing.TB) *worker {
	capabilities, err := proc.KeptCapabilities()
	check(t, err)
	b, err := New(Config{Policy: new(policy.Resolved), Floor: new(landlock.Plan), Capabilities: capabilities, Monitor: unheard{}})
	if err != nil {
		t.Skip(err)
	}
	c := b.readyWorker()
	c.caller.TID = uint32(os.Getpid())
	if _, err := c.paths.pinPlain(unix.AT_FDCWD, "/", true); err != nil {
		t.Skipf("openat2: %v", err) // inside sbx
	}
	return c
}

// readyWorker returns a worker for a caller in the outermost sandbox.
func (b *Broker) readyWorker() *worker {
	w := b.newWorker()
	w.judge.layer = b.layers.root
	return w
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// FuzzPath holds the broker's lookup against the kernel's.
func FuzzPath(f *testing.F) {
	// No path of the length below climbs out of these directories.
	const longest = 60
	top := f.TempDir() + strings.Repeat("/_", longest)
	check(f, os.MkdirAll(top+"/d/d", 0o755), os.WriteFile(top+"/f", nil, 0o644), os.WriteFile(top+"/d/f", nil, 0o644))
	for name, target := range map[string]string{"a": top + "/d", "l": "d/d", "d/u": "..", "d/l": "../l/", "g": "f", "s": "f/", "o": "o", "m": "missing", "c": "."} {
		check(f, os.Symlink(target, top+"/"+name))
	}
	dir, err := unix.Open(top, unix.O_PATH|unix.O_CLOEXEC, 0)
	check(f, err)
	check(f, os.Symlink(linkTo(dir), top+"/p"))
	for _, seed := range []string{"f", "f/", "g/", "s", "l/../f", "d/l//.", "a/u/a/f", "o/x", "m/", "p/p/g", "c/c/d/u/..", "f/.."} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	c := ownCall(f)
	f.Fuzz(func(t *testing.T, path string, follow bool) {
		if path == "" || path[0] == '/' || len(path) > longest || strings.Contains(path, "\x00") {
			return
		}
		defer c.caller.Release()
		var want unix.Stat_t
		wantErr := unix.Fstatat(dir, path, &want, map[bool]int{false: unix.AT_SYMLINK_NOFOLLOW}[follow])
		got, err := c.paths.fileAt(dir, path, follow)
		if err != wantErr || err == nil && (identify(&got.stat) != identify(&want) || !isAt(got.fd, got.path) || filepath.Clean(got.path) != got.path) {
			t.Fatalf("%q leads to %q, %v; the kernel finds inode %d, %v", path, got.path, err, want.Ino, wantErr)
		}
	})
}

func TestPathThatFillsTheBufferIsNotTakenForWhole(t *testing.T) {
	c := ownCall(t)
	if path, err := c.paths.printPath(c.caller.Proc.Dir, make([]byte, len("/proc")+1)); path != "/proc" {
		t.Errorf("got %q, %v", path, err)
	}
	if path, err := c.paths.printPath(c.caller.Proc.Dir, make([]byte, len("/pro"))); err != unix.ENAMETOOLONG {
		t.Errorf("got %q, %v", path, err)
	}
}

// FuzzAddress checks that what is judged is what the kernel is then given.
func FuzzAddress(f *testing.F) {
	for _, family := range []uint16{unix.AF_UNSPEC, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6} {
		for _, size := range []int{0, 1, 13, 14, 21, 22, 26, 108, 109} {
			f.Add(append(binary.NativeEndian.AppendUint16(nil, family), make([]byte, size)...))
		}
	}
	f.Add([]byte(unixAddress("a/b\x00c")))
	f.Add(slices.Concat([]byte{unix.AF_INET6, 0, 0, 80, 0, 0, 0, 0}, netip.MustParseAddr("::ffff:0.0.0.0").AsSlice()))
	f.Fuzz(func(t *testing.T, raw []byte) {
		a := address(slices.Clone(raw))
		if name, ok := a.unixName(); ok && (name == "" || !strings.HasPrefix(string(raw), string(unixAddress(name))) || name[0] != 0 && strings.Contains(name, "\x00")) {
			t.Fatalf("%q has the name %q", raw, name)
		}
		before, _ := a.ip()
		to, ok := a.destination()
		if !ok {
			return
		}
		start, end := 4, 8
		if a.family() == unix.AF_INET6 {
			start, end = 8, 24
		}
		given, _ := netip.AddrFromSlice(a[start:end])
		want := before.Addr().Unmap()
		if to.Addr() != given.Unmap() || to.Port() != uint16(raw[2])<<8|uint16(raw[3]) ||
			want.IsUnspecified() && !to.Addr().IsLoopback() || !want.IsUnspecified() && to.Addr() != want {
			t.Fatalf("%x is judged as %v, and given as %x", raw, to, []byte(a))
		}
	})
}

// FuzzQuestion checks that only a valid name, and the one asked for, reaches the terminal.
func FuzzQuestion(f *testing.F) {
	for _, name := range []string{"pkg.example.com.", "A.test.", "\x1b[2J.test.", "."} {
		m := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}
		query, err := m.Pack()
		check(f, err)
		if _, ok := askedHost(query); ok != (name[0] >= 'A') {
			f.Fatalf("%q: found a name: %v", name, ok)
		}
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		host, ok := askedHost(query)
		if !ok {
			return
		}
		if strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("the name %q is not plain text", host)
		}
		var p dnsmessage.Parser
		_, _ = p.Start(query)
		if q, err := p.Question(); err == nil {
			if want, _ := allowlist.ParseHost(strings.TrimSuffix(q.Name.String(), ".")); host != want {
				t.Fatalf("got %q, want %q", host, want)
			}
		}
	})
}
