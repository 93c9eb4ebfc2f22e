package conformance

import (
	"fmt"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Chance seldom pairs a flag with the path that it is about, so this tries them all.
func TestEachResolveFlagOnEachPath(t *testing.T) {
	const cached = 0x20 // RESOLVE_CACHED
	paths := []string{
		"f", "new", "d/f", "d/", "f/", ".", "..", "/", "/f", "/../new2", "$W/f", "$T/new", "d/..", "d/../f", "../ws/f", "lf", "ld/f", "ld/", "loop",
		"dangling", "d/up/f", "d/up/../ws/f", "abs", "d/../abs", "rooted", "out/f", "key", "/proc/self/fd/102", "/proc/self/cwd/f", "/dev/fd/100/f",
	}
	eachSetting(t, func(t *testing.T, s setting) {
		w := newTwins(t, t, s, map[string]int{})
		w.run(prelude(false)...)
		w.run(do("symlinkat", "$W/f", cwd, "abs"), do("symlinkat", "/d/f", cwd, "rooted"), do("openat2", cwd, "a", create, 0o644, cached))
		for _, resolve := range append([]int{0}, resolveFlags...) {
			for _, path := range paths {
				w.run(do("openat2", 100, path, unix.O_RDONLY, 0, resolve), do("openat2", cwd, path, create, 0o644, resolve),
					do("openat2", 100, path, unix.O_PATH|unix.O_DIRECTORY, 0, resolve))
			}
		}
		w.finish()
	})
}

// resolveFlags leaves out RESOLVE_CACHED, whose result depends on the kernel's caches.
var resolveFlags = []int{unix.RESOLVE_BENEATH, unix.RESOLVE_IN_ROOT, unix.RESOLVE_NO_SYMLINKS, unix.RESOLVE_NO_MAGICLINKS, unix.RESOLVE_NO_XDEV}

func (d dice) resolveFlags() (flags int64) {
	for range d.below(3) {
		flags |= int64(mostly(d, resolveFlags, 1<<20, 0, 0))
	}
	return flags
}

// tidyHow mostly takes out what openat ignores and openat2 refuses.
func (d dice) tidyHow(s step) {
	if d.oneIn(10) {
		return
	}
	s.arg(aOpenFlags).N = int64(s.openFlags() &^ (1 << 30))
	if s.arg(aMode).N &= 0o7777; s.openFlags()&(unix.O_CREAT|tmpfile) == 0 {
		s.arg(aMode).N = 0
	}
}

func (a *agent) storeHow(s step) uintptr {
	return a.store(2, aZero, arg{Data: words(s.Args[2].N, s.Args[3].N, s.Args[4].N), Place: atEdge})
}

func (s step) opensPathWithOpenat2() bool {
	return s.Call == "openat2" && s.openFlags()&unix.O_PATH != 0
}

// asPathOnly hides a difference: for O_PATH, sbx's openat2 gives a descriptor for reading.
func asPathOnly(fd int) {
	closeOnExec := value(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)) * unix.O_CLOEXEC
	pinned := value(unix.Open(fmt.Sprint("/proc/self/fd/", fd), unix.O_PATH, 0))
	must(unix.Dup3(pinned, fd, closeOnExec))
	must(unix.Close(pinned))
}

func (a *agent) placeOf(fd int) place {
	var st unix.Stat_t
	must(unix.Fstat(fd, &st))
	p := place{Path: a.nameOf(fd), Type: st.Mode & unix.S_IFMT}
	plain := p.Type == unix.S_IFREG || p.Type == unix.S_IFDIR
	p.Readable = plain && unix.Access(fmt.Sprint("/proc/self/fd/", fd), unix.R_OK) == nil
	return p
}

// locateInRoot is locate under RESOLVE_IN_ROOT. Only the bare agent is asked.
func (a *agent) locateInRoot(root int, path string, follows bool, hops int) place {
	how := unix.OpenHow{Flags: unix.O_PATH, Resolve: unix.RESOLVE_IN_ROOT}
	if !follows {
		how.Flags |= unix.O_NOFOLLOW
	}
	fd, err := openat2(root, path, how)
	if err == nil {
		defer func() { must(unix.Close(fd)) }()
		return a.placeOf(fd)
	} else if err != unix.ENOENT || hops == 0 || path == "" {
		return place{}
	}
	path = strings.TrimRight(path, "/")
	cut := strings.LastIndexByte(path, '/') + 1
	parent, err := openat2(root, "./"+path[:cut], unix.OpenHow{Flags: unix.O_PATH, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil {
		return place{}
	}
	defer func() { must(unix.Close(parent)) }()
	target := make([]byte, unix.PathMax)
	switch n, err := unix.Readlinkat(parent, path[cut:], target); {
	case err != nil || !follows:
		return place{Path: a.nameOf(parent) + "/" + path[cut:]}
	case target[0] == '/':
		return a.locateInRoot(root, string(target[:n]), true, hops-1)
	default:
		return a.locateInRoot(root, path[:cut]+string(target[:n]), true, hops-1)
	}
}

// openat2 tries again if a rename anywhere on the machine has spoiled a scoped lookup.
func openat2(dir int, path string, how unix.OpenHow) (fd int, err error) {
	for err = unix.EAGAIN; err == unix.EAGAIN; {
		fd, err = unix.Openat2(dir, path, &how)
	}
	return fd, err
}

func (a *aim) useOpenat2(flags, mode uint64) error {
	how := unix.OpenHow{Flags: flags, Mode: mode}
	fd, _, errno := unix.Syscall6(unix.SYS_OPENAT2, uintptr(a.dir), uintptr(unsafe.Pointer(&a.path[0])), uintptr(unsafe.Pointer(&how)), unix.SizeofOpenHow, 0, 0)
	if errno != 0 {
		return errno
	}
	return useOpened(int(fd), nil)
}
