//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// resolver looks up the caller's paths as the kernel would for the caller
// (path_resolution(7)), and pins the result with O_PATH. What is judged afterwards is
// the path that the kernel gives for the pinned file, never the caller's text.
//
// openat2(2) with RESOLVE_NO_SYMLINKS does all of a path that has no symlink.
// Symlinks are followed here, one at a time.
type resolver struct {
	journal *journal.Recorder
	caller  *caller.Thread
	judge   *judge
	kernel  *Kernel
	load    *load
	deep    *deepDir
	// links counts the symlinks that this lookup has followed, and viaProc says
	// whether one of them means something else to the broker.
	links   int
	viaProc bool
	// callerLink and ownLink are the links of /proc that were read last.
	callerLink, ownLink magicLink
	buf                 [unix.PathMax]byte
}

func (r *resolver) close() {
	r.callerLink.forget()
	r.ownLink.forget()
}

// name is a path in the caller's memory, and the descriptor that it starts from.
type name struct {
	dir  int
	addr uint64
}

const (
	maxLinks    = 40     // the kernel's bound for one lookup
	nosymfollow = 0x2000 // ST_NOSYMFOLLOW
	deleted     = " (deleted)"
)

// place is a name in a pinned directory. The name is never followed.
type place struct {
	dir  int
	name string
	// slashes are those that the path ended in, which the kernel takes to
	// mean that it must be a directory.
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

func isDevice(st *unix.Stat_t) bool { return kind(st) == unix.S_IFCHR || kind(st) == unix.S_IFBLK }

// start begins a lookup of path from a descriptor of the caller's.
func (r *resolver) start(fd int, path string) (int, error) {
	r.links, r.viaProc = 0, false
	if path[0] == '/' {
		return unix.AT_FDCWD, nil
	}
	// A copy is quicker to get, once a caller has come to stay.
	if fd >= 0 && r.kernel.ThreadPidfds && !r.kernel.NoPidfdGetfd && r.load.oneCaller() {
		if copied, err := r.caller.DupFD(fd); err == nil {
			return copied, nil
		}
	}
	return r.caller.Pin(fd)
}

// placeOf resolves all of a name but its last part, as the caller would.
func (r *resolver) placeOf(n name) (place, error) {
	path, err := r.caller.ReadPath(n.addr)
	if err != nil {
		return place{}, err
	}
	return r.placeAt(n.dir, path)
}

func (r *resolver) placeAt(dirfd int, path string) (place, error) {
	dir, err := r.start(dirfd, path)
	if err != nil {
		return place{}, err
	}
	return r.parent(dir, path)
}

func (r *resolver) parent(dir int, path string) (p place, err error) {
	trimmed := strings.TrimRight(path, "/")
	cut := strings.LastIndexByte(trimmed, '/') + 1
	p = place{dir, trimmed[cut:], path[len(trimmed):]}
	if trimmed == "" {
		cut = 1
	}
	if cut > 0 {
		p.dir, err = r.lookup(dir, path[:cut], true)
	}
	return p, err
}

// pinPlain pins path if it has no symlink, and gives ELOOP if it has.
func (r *resolver) pinPlain(dir int, path string, follow bool) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	return r.caller.Hold(unix.Openat2(dir, path, &how))
}

// lookup pins what path leads to. The kernel may not follow symlinks for the
// broker, since /proc/self would then be the broker's own.
func (r *resolver) lookup(dir int, path string, follow bool) (int, error) {
	fd, err := r.pinPlain(dir, path, follow)
	if err != unix.ELOOP {
		return fd, err
	}
	at := dir
	if path[0] == '/' {
		if at, err = r.pinPlain(unix.AT_FDCWD, "/", true); err != nil {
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
		next, err := r.pinPlain(at, part, follow || mustBeDir || rest != "")
		if err == unix.ELOOP {
			var target string
			if target, next, err = r.readLink(place{dir: at, name: part}, rest == "" && !mustBeDir); target != "" {
				next, err = r.lookup(at, target, true)
			}
		}
		if err != nil {
			return -1, err
		}
		if at != dir {
			r.caller.Drop(at)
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
func (r *resolver) readLink(link place, last bool) (target string, fd int, err error) {
	if r.links++; r.links > maxLinks {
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
		if target, fd, err = r.readProcLink(link); target != "" || fd >= 0 || err != nil {
			return target, fd, err
		}
	}
	if last && kernelWouldNotFollow(link) {
		return "", -1, unix.EACCES
	}
	n, err := unix.Readlinkat(link.dir, link.name, r.buf[:])
	if err == unix.EINVAL {
		return link.name, -1, nil // replaced since: look again
	} else if err != nil {
		return "", -1, err
	}
	return string(r.buf[:n]), -1, nil
}

// kernelWouldNotFollow keeps fs.protected_symlinks in force: another user's
// link in a sticky directory. See proc_sys_fs(5).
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
func (r *resolver) pathOf(fd int) (string, error) {
	path, err := r.printPath(fd, r.buf[:])
	if err == unix.ENAMETOOLONG {
		return r.deepPathOf(fd)
	}
	return path, err
}

// printPath never returns a part of a path. An old kernel with large pages
// prints more than PATH_MAX, and cuts it to fit without a word.
func (r *resolver) printPath(fd int, buf []byte) (string, error) {
	n, err := r.readMagic(&r.ownLink, 0, fd, buf)
	if err != nil {
		return "", err
	} else if n == len(buf) {
		return "", unix.ENAMETOOLONG
	}
	return string(buf[:n]), nil
}

// inode tells files apart, for as long as something holds them.
type inode struct{ dev, ino uint64 }

func identify(st *unix.Stat_t) inode { return inode{st.Dev, st.Ino} }

// pathTo is the path of a place, for the policy.
func (r *resolver) pathTo(p place) (string, error) {
	dir, err := r.pathOf(p.dir)
	if err == nil && !strings.HasPrefix(dir, "/") {
		err = unix.ENOTDIR
	}
	return strings.TrimSuffix(dir, "/") + "/" + p.name, err
}

// file is a pinned file.
type file struct {
	fd int
	// name is set if fd is not the file but its directory.
	name string
	stat unix.Stat_t
	// path is where it is or, if unlinked is set, where it was.
	path     string
	unlinked bool
}

// nameless reports a file that no path leads to: a pipe, a socket, a memory
// file, or one whose last link is gone.
func (f *file) nameless() bool {
	return !strings.HasPrefix(f.path, "/") || (f.unlinked && f.stat.Nlink == 0)
}

// isMemfd reports a file of memfd_create(2).
func (f *file) isMemfd() bool { return f.nameless() && strings.HasPrefix(f.path, "/memfd:") }

func (r *resolver) describe(fd int) (f file, err error) {
	f.fd = fd
	if f.path, err = r.pathOf(fd); err == nil {
		f.stat, err = fstat(fd)
	}
	// A real name can end in the kernel's mark too.
	if was, marked := strings.CutSuffix(f.path, deleted); marked && !isAt(fd, f.path) {
		f.path, f.unlinked = was, true
		err = cmp.Or(err, r.releaseRemoved(&f))
	}
	return f, err
}

// fileAt resolves a whole path of the caller's.
func (r *resolver) fileAt(dirfd int, path string, follow bool) (file, error) {
	dir, err := r.start(dirfd, path)
	if err != nil {
		return file{}, err
	}
	fd, err := r.lookup(dir, path, follow)
	if err != nil {
		return file{}, err
	}
	f, err := r.describe(fd)
	if err == unix.ENAMETOOLONG {
		// Only a directory can be spelled out, so go by way of the file's.
		r.links = 0
		if p, lookupErr := r.parent(dir, path); lookupErr == nil {
			if f.stat, err = p.lstat(); err == nil {
				f.path, err = r.pathTo(p)
			}
			if st, _ := fstat(fd); identify(&st) != identify(&f.stat) {
				err = unix.ENAMETOOLONG
			}
		}
	}
	return f, err
}

// linkTo is a path by which the broker reaches what fd pins.
func linkTo(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// isAt reports whether path leads to the file that fd pins.
func isAt(fd int, path string) bool {
	var named unix.Stat_t
	held, err := fstat(fd)
	return err == nil && unix.Lstat(path, &named) == nil && identify(&named) == identify(&held)
}

func openDir(dir int, path string, flags int) (int, error) {
	return landlock.OpenPlain(dir, path, flags|unix.O_DIRECTORY, 0)
}

// readProcLink is readLink for /proc. It returns nothing for a plain symlink.
func (r *resolver) readProcLink(link place) (target string, fd int, err error) {
	path, err := r.pathTo(link)
	if err != nil {
		return "", -1, err
	}
	r.viaProc = true
	if path == "/proc/self" || path == "/proc/thread-self" {
		pid, err := r.caller.PID()
		if err != nil {
			return "", -1, err
		}
		if target = strconv.Itoa(pid); link.name != "self" {
			target += "/task/" + strconv.Itoa(int(r.caller.TID))
		}
		return target, -1, nil
	}
	if err := r.judge.mayFollowProcLink(path); err != nil {
		return "", -1, err
	}
	if owner, _ := policy.ProcEntry(path); owner != 0 {
		fd, err = r.caller.Hold(unix.Openat(link.dir, link.name, unix.O_PATH|unix.O_CLOEXEC, 0))
		return "", fd, err
	}
	return "", -1, nil
}

// subject is the file that a call is about: by name, or as an open descriptor.
type subject struct {
	name
	flags  int
	opened bool
}

// resolve pins the file that a call is about.
func (r *resolver) resolve(s subject) (file, error) {
	if s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return file{}, unix.EINVAL
	}
	if s.opened {
		return r.openedFile(s.dir)
	}
	path, err := r.caller.ReadString(s.addr, unix.PathMax)
	switch {
	case err != nil:
		return file{}, err
	case path != "":
		return r.fileAt(s.dir, path, s.flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	case s.flags&unix.AT_EMPTY_PATH == 0:
		return file{}, unix.ENOENT
	}
	fd, err := r.caller.Pin(s.dir)
	if err != nil {
		return file{}, err
	}
	return r.describe(fd)
}

// openedFile describes a descriptor of the caller's. Only a directory can be spelled out
// beyond PATH_MAX, so fchmod and its kin give ENAMETOOLONG on a file that deep.
func (r *resolver) openedFile(number int) (file, error) {
	if number < 0 {
		return file{}, unix.EBADF
	}
	fd, err := r.caller.DupFD(number)
	if err == unix.EPERM { // as in Docker, which refuses pidfd_getfd
		fd, err = r.caller.Pin(number)
	} else if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_PATH != 0 {
		err = unix.EBADF
	}
	if err != nil {
		return file{}, err
	}
	return r.describe(fd)
}
