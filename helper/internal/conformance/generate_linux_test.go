package conformance

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// Few names, so that steps meet each other's work. In every list here the
// plainest choice comes first, since that is what a failure shrinks to.
var (
	plainNames = []string{"f", "a", "d", "b", "g", "e", "c", "d/f", "d/a", "e/a", "a/f", "lf", "ld", "dangling", "fifo", "."}
	oddNames   = []string{
		"..", "loop", "lfd", "ld/f", "d/up", "d/up/a", "f/a", "missing/a", "d/.git", "e/.claude", ".gitignore", ".git (deleted)",
		"a (deleted)", "-", "\xff\n", "项目", strings.Repeat("n", 255), strings.Repeat("n", 256), strings.Repeat("n", 256) + "/a",
	}
	starts = []string{
		"$W/", "$T/", "./", "$W/", "$T/", "d/../", "ld/up/", "ld/", "../ws/", "/$W//", "/proc/self/cwd/", "/proc/thread-self/cwd/",
		"/proc/$P/cwd/", "/proc/self/fd/100/", "/proc/thread-self/fd/101/", "/dev/fd/100/", "/proc/self/root$W/", "/proc/self/../self/cwd/",
	}
	endings    = []string{"/", "/.", "//", "/..", "/./"}
	wholePaths = []string{
		"", "/proc/self/fd/102", "/proc/self/fd/103", "/proc/self/fd/106", "/proc/self/fd/107", "/proc/thread-self/fd/107", "/dev/fd/106",
		"/dev/fd/101/", "/proc/self/fd/999", "/proc/self/fd/0102", "/proc/self/cwd", "$W", "$T",
		strings.Repeat("./", 2047) + "a", strings.Repeat("./", 2047) + "ab", // the longest path, and one byte more
	}
	guardedPaths = []string{
		"$O/f", "$O/a", "$O/d", "$O", "$O/in", "$O/missing/a", "../out/f", "out/f", "out/a", "out/d/..", "$H/f", "$H/a", "$H",
		".git", ".git/config", ".git/a", ".git/hooks", ".git/hooks/a", "$W/.git/HEAD", "git/config", "git/a", "d/up/.git", ".GIT", ".GIT/a",
		".claude", ".Claude", ".claude/a", ".mcp.json", "trap", "/proc/self/cwd/.claude", "/dev/fd/100/.git/config",
		"$H/.ssh/id_test", "$H/.ssh", "$H/.ssh/a", "key", "conf/.env", "conf", "$W/conf/.env", ".env", "d/.env", "conf/.ENV",
		"/proc/self/fd/104", "/proc/self/fd/105", "/dev/fd/104", "/proc/self/root$O/f",
	}
)

// prelude fills the slots, so that the first random step has descriptors to use.
func prelude(guarded bool) []step {
	steps := []step{
		do("openat", cwd, ".", unix.O_RDONLY, 0).into(100),
		do("openat", cwd, "d", unix.O_PATH, 0).into(101),
		do("openat", cwd, "f", unix.O_RDWR, 0).into(102),
		do("openat", cwd, "g", unix.O_PATH, 0).into(103),
		do("openat", cwd, "lf", unix.O_PATH|unix.O_NOFOLLOW, 0).into(104),
		do("openat", cwd, "$T", unix.O_RDONLY, 0).into(105),
		do("openat", cwd, ".", unix.O_TMPFILE|unix.O_RDWR, 0o600).into(106),
		do("mknodat", cwd, "fifo", unix.S_IFIFO|0o644, 0),
	}
	if guarded {
		steps = append(steps,
			do("openat", cwd, ".git/config", unix.O_RDONLY, 0).into(104),
			do("openat", cwd, "$H/.ssh/id_test", unix.O_PATH, 0).into(105),
			do("openat", cwd, "$O", unix.O_RDONLY, 0).into(107))
	}
	return steps
}

const cwd = unix.AT_FDCWD

// dice draws steps.
type dice struct {
	*rapid.T
	salt    uint64
	guarded bool // also aim at what the sandbox guards
}

// saltFor lets each test draw different steps from the one seed.
func saltFor(name string) uint64 {
	h := fnv.New64()
	_, _ = h.Write([]byte(name))
	return h.Sum64() | 1
}

// below draws evenly, where rapid alone favours small numbers. Zero stays zero.
func (d dice) below(n int) int {
	x := rapid.Uint64().Draw(d.T, "") * d.salt
	x = (x ^ x>>31) * 0x9e3779b97f4a7c15
	return int(x >> 33 % uint64(n))
}

func (d dice) oneIn(n int) bool { return d.below(n) == n-1 }

func pick[T any](d dice, from ...T) T { return from[d.below(len(from))] }

// mostly picks from usual, and now and then from odd.
func mostly[T any](d dice, usual []T, odd ...T) T {
	if d.oneIn(10) {
		return pick(d, odd...)
	}
	return pick(d, usual...)
}

func (d dice) step() step {
	var weighted []string
	for _, c := range calls {
		weighted = append(weighted, slices.Repeat([]string{c.name}, c.weight)...)
	}
	c := callNamed(pick(d, weighted...))
	s := step{
		Call:   c.name,
		Thread: pick(d, mainThread, mainThread, otherThread, loneThread),
		Slot:   mostly(d, []int{107, 106, 107, 103}, 100, 101, 102, 104, 105),
	}
	for i, r := range c.args {
		a := d.arg(r)
		switch {
		case r == aSize && c.args[i-1] == aAttrArgs:
			a.N = mostly(d, []int64{16}, 0, 8, 24, 1<<20)
		case r == aSize:
			a.N = mostly(d, []int64{int64(len(s.Args[i-1].Data))}, 0)
			if c.act == setsAttrs && d.oneIn(30) {
				a.N = pick[int64](d, 1<<16+1, -1)
			}
		case r == aAttrValue && strings.HasPrefix(s.Args[i-1].Data, "system."), r == aAttrArgs && strings.HasPrefix(s.Args[i-1].Data, "system."):
			a.Data = mostly(d, []string{acl(7, 5, 0), acl(7, 7, 7), acl(6, 4, 4)}, "", "bad")
		case r == aFile && c.act == setsAttrs && a.N == cwd:
			a.N = -1 // some kernels take it for the current directory, against the manual
		case a.Place == inRegister && r != aLength && d.oneIn(40):
			a.N ^= 1 << 48 // the kernel reads these as 32 bits, but for openat2's flags, of which none is so high
		}
		s.Args = append(s.Args, a)
	}
	if c.name == "openat2" {
		d.tidyHow(s)
	}
	// Left to chance, the forms that act on the descriptor itself are too rare.
	if len(c.args) > 2 && c.args[0] == aDir && d.oneIn(5) {
		for _, r := range []role{aAtFlags, aLinkFlags} {
			if flags := s.arg(r); flags != nil {
				s.Args[0], s.Args[1] = d.arg(aFile), arg{Place: inPage}
				flags.N |= unix.AT_EMPTY_PATH
			}
		}
		if c.act == setsTimes && d.oneIn(2) {
			s.Args[0], s.Args[1] = d.arg(aFile), arg{Place: atNull}
			if flags := s.arg(aAtFlags); flags != nil {
				flags.N = mostly(d, []int64{0}, flags.N)
			}
		}
	}
	return s
}

func (d dice) arg(r role) arg {
	number := func(usual []int64, odd ...int64) arg { return arg{N: mostly(d, usual, odd...)} }
	switch r {
	case aDir:
		return number([]int64{cwd, cwd, cwd, 100, 100, 101}, 102, 103, 104, 105, 106, 107, 105, 107, 999, -1)
	case aFile:
		return number([]int64{102, 107, 106, 100, 101, 103, 104, 105}, 999, -1, cwd)
	case aPath:
		return d.inMemory(d.path())
	case aText:
		// The process id differs between the sides, and would stay in the tree.
		return d.inMemory(strings.ReplaceAll(d.path(), "$P", "self"))
	case aOpenFlags:
		return arg{N: d.openFlags()}
	case aResolveFlags:
		return arg{N: d.resolveFlags()}
	case aAtFlags:
		return number([]int64{0, 0, unix.AT_SYMLINK_NOFOLLOW}, unix.AT_EMPTY_PATH, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.AT_SYMLINK_FOLLOW, 1)
	case aLinkFlags:
		return number([]int64{0, unix.AT_SYMLINK_FOLLOW}, unix.AT_EMPTY_PATH, unix.AT_SYMLINK_NOFOLLOW, 1)
	case aUnlinkFlags:
		return number([]int64{0, unix.AT_REMOVEDIR}, unix.AT_SYMLINK_NOFOLLOW, unix.AT_REMOVEDIR|1)
	case aRenameFlags:
		return number([]int64{0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE}, unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE, unix.RENAME_WHITEOUT, 8)
	case aMode:
		return number([]int64{0o755, 0o777, 0o700, 0o775, 0o766, 0o1777}, 0, 0o444, 0o555, 0o300, 0o600, 0o4755, 0o2755, unix.S_IFDIR|0o711, 1<<16|0o755)
	case aNodeMode:
		return number([]int64{unix.S_IFIFO | 0o666, unix.S_IFREG | 0o640, 0o777, unix.S_IFSOCK | 0o777},
			unix.S_IFCHR|0o600, unix.S_IFBLK|0o600, unix.S_IFDIR|0o700, unix.S_IFLNK|0o777, unix.S_IFMT, unix.S_IFREG|0o4755)
	case aDevice:
		return arg{N: pick(d, 0, int64(unix.Mkdev(240, 3)))} // a number reserved for local use
	case aMask:
		return number([]int64{0o022, 0, 0o077, 0o027}, 0o777, 0o222, 0o7022)
	case aOwner:
		return number([]int64{-1, -1, 0, 65534}, 1234)
	case aLength:
		return number([]int64{0, 3, 5000}, -1)
	case aTimespecs:
		return d.times(words(5, 6, 7, 8), words(0, unix.UTIME_OMIT, 9, 999999999), words(1, 2, 3, unix.UTIME_NOW), words(-5, 0, 1<<32, 1),
			words(0, unix.UTIME_NOW, 0, unix.UTIME_NOW), words(0, unix.UTIME_OMIT, 0, unix.UTIME_OMIT), words(1, 1e9, 1, 0), words(1, 0, 1, -1))
	case aTimevals:
		return d.times(words(5, 6, 7, 8), words(-5, 0, 1<<32, 999999), words(1, 1e6, 1, 0), words(1, 0, 1, -1), words(1, unix.UTIME_NOW, 1, 1<<61))
	case aUtimbuf:
		return d.times(words(5, 7), words(-5, 1<<32))
	case aAttrName:
		return d.inMemory(mostly(d, []string{"user.a", "user.a", "user.b", "system.posix_acl_default", "system.posix_acl_access"},
			"", "user.", "bad", "trusted.a", "security.capability", "user."+strings.Repeat("n", 250), "user."+strings.Repeat("n", 251)))
	case aAttrValue, aAttrArgs:
		a := d.inMemory(pick(d, "value", "", "\x00\xff\x00a", strings.Repeat("v", 300)))
		a.N = d.arg(aAttrFlags).N
		return a
	case aAttrFlags:
		return number([]int64{0, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE}, 3, 4)
	case aSize, aZero:
	}
	return arg{}
}

func (d dice) path() string {
	var path string
	switch {
	case d.guarded && d.oneIn(5):
		path = pick(d, guardedPaths...)
	case d.oneIn(10):
		return pick(d, wholePaths...)
	case d.oneIn(3):
		path = pick(d, starts...) + mostly(d, plainNames, oddNames...)
	default:
		path = mostly(d, plainNames, oddNames...)
	}
	if d.oneIn(12) {
		path += pick(d, endings...)
	}
	return path
}

func (d dice) openFlags() int64 {
	flags := mostly(d, []int64{unix.O_WRONLY, unix.O_RDWR, unix.O_RDONLY}, unix.O_ACCMODE)
	flags |= mostly(d, []int64{unix.O_CREAT, 0, unix.O_CREAT | unix.O_EXCL, unix.O_TRUNC, unix.O_CREAT | unix.O_TRUNC, 0},
		unix.O_TMPFILE, unix.O_TMPFILE, unix.O_TMPFILE|unix.O_EXCL, unix.O_TMPFILE|unix.O_CREAT, tmpfile, unix.O_PATH, unix.O_PATH|unix.O_CREAT|unix.O_TRUNC)
	for range d.below(3) {
		flags |= pick[int64](d, unix.O_CLOEXEC, unix.O_APPEND, unix.O_NOFOLLOW, unix.O_NOFOLLOW, unix.O_DIRECTORY, unix.O_NONBLOCK, unix.O_EXCL,
			unix.O_NOCTTY, unix.O_NOATIME, unix.O_DSYNC, unix.O_ASYNC, unix.O_DIRECT, unix.O_PATH, 1<<30)
	}
	return flags
}

func (d dice) inMemory(data string) arg {
	a := arg{Data: data, Place: mostly(d, []placement{inPage}, acrossPages, acrossPages, atEdge, atEdge, atEdge, overEdge, atNull, unmapped)}
	if a.Place == atNull || a.Place == unmapped {
		a.Data = ""
	}
	return a
}

func (d dice) times(from ...string) arg {
	if d.oneIn(5) {
		return arg{Place: atNull}
	}
	return d.inMemory(pick(d, from...))
}

func words(values ...int64) string {
	return string(value(binary.Append(nil, binary.NativeEndian, values)))
}

// acl encodes a POSIX ACL that also names one user, so that it needs a mask.
func acl(owner, group, other uint16) string {
	type entry struct {
		Tag, Permissions uint16
		ID               int32
	}
	entries := []entry{{0x01, owner, -1}, {0x02, 6, 1234}, {0x04, group, -1}, {0x10, group, -1}, {0x20, other, -1}}
	return string(value(binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian, entries)))
}
