//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxLinks    = 40     // the kernel's bound for one lookup
	nosymfollow = 0x2000 // ST_NOSYMFOLLOW
	deleted     = " (deleted)"
)

// place is a name in a pinned folder. The name is never followed.
type place struct {
	dir  int
	name string
	// slashes are those that the path ended in, which the kernel takes to
	// mean that it must be a folder.
	slashes string
}

// special reports a name that is no entry of its own: the root, "." or "..".
func (p place) special() bool { return p.name == "" || p.name == "." || p.name == ".." }

// last is the name as the caller wrote it.
func (p place) last() string { return p.name + p.slashes }

func (p place) lstat() (st unix.Stat_t, err error) {
	err = unix.Fstatat(p.dir, p.name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err
}

func kind(st *unix.Stat_t) uint32 { return st.Mode & unix.S_IFMT }

// start begins a lookup of path from a descriptor of the caller's.
func (c *call) start(fd int, path string) (int, error) {
	c.links, c.viaProc = 0, false
	if path[0] == '/' {
		return unix.AT_FDCWD, nil
	}
	// A copy is quicker to get, once a caller has come to stay.
	if fd >= 0 && c.Kernel.ThreadPidfds && !c.Kernel.NoBorrowing && c.streak.Load() > busyAfter {
		if copied, err := c.borrow(fd); err == nil {
			return copied, nil
		}
	}
	return c.pin(fd)
}

// placeOf resolves all of a name but its last part, as the caller would.
func (c *call) placeOf(n name) (place, error) {
	path, err := c.path(n.addr)
	if err != nil {
		return place{}, err
	}
	return c.placeAt(n.dir, path)
}

func (c *call) placeAt(dirfd int, path string) (place, error) {
	dir, err := c.start(dirfd, path)
	if err != nil {
		return place{}, err
	}
	return c.parent(dir, path)
}

func (c *call) parent(dir int, path string) (p place, err error) {
	trimmed := strings.TrimRight(path, "/")
	cut := strings.LastIndexByte(trimmed, '/') + 1
	p = place{dir, trimmed[cut:], path[len(trimmed):]}
	if trimmed == "" {
		cut = 1
	}
	if cut > 0 {
		p.dir, err = c.lookup(dir, path[:cut], true)
	}
	return p, err
}

// pinPlain pins path if it has no symlink, and gives ELOOP if it has.
func (c *call) pinPlain(dir int, path string, follow bool) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	return c.hold(unix.Openat2(dir, path, &how))
}

// lookup pins what path leads to. The kernel may not follow symlinks for the
// broker, since /proc/self would then be the broker's own.
func (c *call) lookup(dir int, path string, follow bool) (int, error) {
	fd, err := c.pinPlain(dir, path, follow)
	if err != unix.ELOOP {
		return fd, err
	}
	at := dir
	if path[0] == '/' {
		if at, err = c.pinPlain(unix.AT_FDCWD, "/", true); err != nil {
			return -1, err
		}
	}
	mustBeDir := strings.HasSuffix(path, "/")
	for rest := strings.Trim(path, "/"); rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if part == "" {
			continue
		}
		next, err := c.pinPlain(at, part, follow || mustBeDir || rest != "")
		if err == unix.ELOOP {
			var target string
			if target, next, err = c.readLink(place{dir: at, name: part}, rest == "" && !mustBeDir); target != "" {
				next, err = c.lookup(at, target, true)
			}
		}
		if err != nil {
			return -1, err
		}
		if at != dir {
			c.drop(at)
		}
		at = next
	}
	if st, err := fstat(at); mustBeDir && (err != nil || kind(&st) != unix.S_IFDIR) {
		return -1, unix.ENOTDIR
	}
	return at, nil
}

func fstat(fd int) (st unix.Stat_t, err error) {
	err = unix.Fstat(fd, &st)
	return st, err
}

// readLink takes one step through a symlink. It returns the link's text, or a
// descriptor: for a link of /proc that leads straight to a file, and for a name
// that has stopped being a link.
func (c *call) readLink(link place, last bool) (target string, fd int, err error) {
	if c.links++; c.links > maxLinks {
		return "", -1, unix.ELOOP
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(link.dir, &fs); err != nil {
		return "", -1, err
	}
	if fs.Flags&nosymfollow != 0 {
		return "", -1, unix.ELOOP
	}
	if fs.Type == unix.PROC_SUPER_MAGIC {
		if target, fd, err = c.readProcLink(link); target != "" || fd >= 0 || err != nil {
			return target, fd, err
		}
	}
	if last && kernelWouldNotFollow(link) {
		return "", -1, unix.EACCES
	}
	n, err := unix.Readlinkat(link.dir, link.name, c.buf[:])
	if err == unix.EINVAL {
		return link.name, -1, nil // replaced since: look again
	} else if err != nil {
		return "", -1, err
	}
	return string(c.buf[:n]), -1, nil
}

// kernelWouldNotFollow keeps fs.protected_symlinks in force: another user's
// link in a sticky folder.
func kernelWouldNotFollow(link place) bool {
	const shared = unix.S_ISVTX | unix.S_IWOTH
	dir, err := fstat(link.dir)
	if err != nil || dir.Mode&shared != shared {
		return false
	}
	st, err := link.lstat()
	if err != nil || st.Uid == dir.Uid || int(st.Uid) == unix.Geteuid() {
		return false
	}
	return unix.Fstatat(link.dir, link.name, &st, 0) == unix.EACCES
}

// pathOf asks the kernel where a descriptor's file is. What has no place in
// the tree, such as a pipe, gets a text that does not start with a slash.
func (c *call) pathOf(fd int) (string, error) {
	path, err := c.printPath(fd, c.buf[:])
	if err == unix.ENAMETOOLONG {
		return c.deepPathOf(fd)
	}
	return path, err
}

// printPath never returns a part of a path. An old kernel with large pages
// prints more than PATH_MAX, and cuts it to fit without a word.
func (c *call) printPath(fd int, buf []byte) (string, error) {
	n, err := c.readMagic(&c.own, 0, fd, buf)
	if err != nil {
		return "", err
	} else if n == len(buf) {
		return "", unix.ENAMETOOLONG
	}
	return string(buf[:n]), nil
}

// deepPathOf spells out a folder whose path is longer than the kernel will print.
func (c *call) deepPathOf(dir int) (string, error) {
	var tail []string
	for at := dir; ; {
		st, err := fstat(at)
		if err != nil {
			return "", err
		}
		up, err := c.hold(unix.Openat(at, "..", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0))
		if err != nil {
			return "", unix.ENAMETOOLONG
		}
		if at != dir {
			c.drop(at)
		}
		at = up
		name, err := nameIn(at, &st)
		if err != nil {
			return "", err
		}
		tail = append(tail, name)
		if head, err := c.printPath(at, c.buf[:]); err == nil {
			tail = append(tail, head)
			slices.Reverse(tail)
			return strings.Join(tail, "/"), nil
		}
	}
}

func nameIn(dir int, want *unix.Stat_t) (string, error) {
	names, err := list(dir)
	for _, name := range names {
		if st, err := (place{dir: dir, name: name}).lstat(); err == nil && identify(&st) == identify(want) {
			return name, nil
		}
	}
	return "", cmp.Or[error](err, unix.ENOENT)
}

// list reads the names in a folder that is open for reading.
func list(dir int) (names []string, err error) {
	buf := make([]byte, 8192)
	for {
		n, err := unix.Getdents(dir, buf)
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// inode tells files apart, for as long as something holds them.
type inode struct{ dev, ino uint64 }

func identify(st *unix.Stat_t) inode { return inode{st.Dev, st.Ino} }

// pathTo is the path of a place, for the policy.
func (c *call) pathTo(p place) (string, error) {
	dir, err := c.pathOf(p.dir)
	if err == nil && !strings.HasPrefix(dir, "/") {
		err = unix.ENOTDIR
	}
	return strings.TrimSuffix(dir, "/") + "/" + p.name, err
}

// file is a pinned file.
type file struct {
	fd   int
	stat unix.Stat_t
	// path is where it is or, if unlinked is set, where it was.
	path     string
	unlinked bool
}

// nameless reports a file that no path leads to: a pipe, a socket, a memory
// file, or one whose last link is gone.
func (f *file) nameless() bool {
	return !strings.HasPrefix(f.path, "/") || f.unlinked && f.stat.Nlink == 0
}

func (c *call) describe(fd int) (f file, err error) {
	f.fd = fd
	if f.path, err = c.pathOf(fd); err == nil {
		f.stat, err = fstat(fd)
	}
	// A real name can end in the kernel's mark too.
	if was, marked := strings.CutSuffix(f.path, deleted); marked && !isAt(fd, f.path) {
		f.path, f.unlinked = was, true
	}
	return f, err
}

// fileAt resolves a whole path of the caller's.
func (c *call) fileAt(dirfd int, path string, follow bool) (file, error) {
	dir, err := c.start(dirfd, path)
	if err != nil {
		return file{}, err
	}
	fd, err := c.lookup(dir, path, follow)
	if err != nil {
		return file{}, err
	}
	f, err := c.describe(fd)
	if err == unix.ENAMETOOLONG {
		// Only a folder can be spelled out, so go by way of the file's.
		c.links = 0
		if p, lookupErr := c.parent(dir, path); lookupErr == nil {
			if f.stat, err = p.lstat(); err == nil {
				f.path, err = c.pathTo(p)
			}
			if st, _ := fstat(fd); identify(&st) != identify(&f.stat) {
				err = unix.ENAMETOOLONG
			}
		}
	}
	return f, err
}
