//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/policy"
)

// openat2(2) has its flags and its mode in memory, where they could become any that
// the filter refuses to openat, such as a setuid mode. So it is never continued, not
// even to read. What the broker cannot do for the caller gives ENOSYS, on which
// programs fall back to openat.

const (
	scopedFlags  = unix.RESOLVE_BENEATH | unix.RESOLVE_IN_ROOT
	resolveFlags = scopedFlags | unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS | unix.RESOLVE_NO_SYMLINKS | resolveCached
	// resolveCached is RESOLVE_CACHED, which x/sys does not name.
	resolveCached = 0x20
)

func (h *fileHandler) openat2(n name, addr, size uint64) (int, error) {
	how, err := h.readHow(addr, size)
	if err == unix.EPERM {
		return 0, unix.ENOSYS // a program that may not be read cannot be looked into
	} else if err != nil {
		return 0, err
	}
	flags := int(how.Flags)
	if flags&unix.O_ACCMODE == unix.O_ACCMODE {
		return 0, unix.EACCES // as the filter tells openat
	}
	path, err := h.caller.ReadPath(n.addr)
	if err != nil {
		return 0, err
	}
	return h.openWithoutSetID(flags, uint32(how.Mode), true, func(mode uint32) (int, error) {
		if flags&(unix.O_CREAT|unix.O_TRUNC) != 0 {
			if err := h.caller.CheckFDLimit(1); err != nil {
				return 0, err
			}
		}
		fd, err := opening{fileHandler: h, flags: flags, mode: mode}.restricted(n.dir, path, how.Resolve)
		if err != nil {
			return 0, err
		}
		return h.caller.AddFD(fd, flags&unix.O_CLOEXEC != 0)
	})
}

// readHow copies a struct open_how, which may be larger than the one known here.
func (h *fileHandler) readHow(addr, size uint64) (how unix.OpenHow, _ error) {
	if size < unix.SizeofOpenHow {
		return how, unix.EINVAL
	} else if size > uint64(unix.Getpagesize()) {
		return how, unix.E2BIG
	}
	raw := make([]byte, size)
	if err := h.caller.Read(addr, raw); err != nil {
		return how, err
	}
	// The kernel checks the struct before it comes to the bad descriptor.
	const noFD = ^uintptr(0)
	path := [2]byte{'.'}
	_, _, errno := unix.Syscall6(unix.SYS_OPENAT2, noFD, uintptr(unsafe.Pointer(&path)), uintptr(unsafe.Pointer(&raw[0])), uintptr(size), 0, 0)
	copy(caller.BytesOf(&how), raw)
	switch fields := strings.Trim(string(raw[unix.SizeofOpenHow:]), "\x00"); {
	case errno != unix.EBADF:
		return how, errno
	case fields != "": // of a kernel that is newer than sbx
		return how, unix.E2BIG
	case how.Flags&^openFlags != 0, how.Resolve&^resolveFlags != 0:
		return how, unix.EINVAL
	}
	return how, nil
}

// restricted opens path under RESOLVE_ flags.
func (o opening) restricted(dirfd int, path string, resolve uint64) (int, error) {
	for range maxRetries {
		w, err := o.paths.startWalk(dirfd, path, resolve)
		if err != nil {
			return -1, err
		}
		fd, err := o.walked(w, path)
		if !errors.Is(err, errAgain) {
			return fd, err
		}
		o.caller.Release()
	}
	return -1, unix.EAGAIN
}

func (o opening) walked(w *walk, path string) (int, error) {
	follows := !o.has(unix.O_NOFOLLOW) && !o.has(unix.O_CREAT|unix.O_EXCL)
	p, pinned, err := w.to(w.start, path, follows, o.has(unix.O_CREAT))
	switch {
	case err == unix.ENOENT && o.has(unix.O_CREAT) && p.name != "":
	case err != nil:
		return -1, err
	case o.has(unix.O_PATH):
		return o.standInForPath(pinned)
	case o.has(tmpFile):
		return o.directory(place{dir: pinned, name: "."})
	case p.name == "":
		return o.reopen(pinned)
	}
	// A symlink that has come to the last name since must not be followed without the flags.
	o.paths.links = maxLinks
	fd, err := o.resolve(p)
	if err == unix.ELOOP && follows {
		err = errAgain
	}
	return fd, err
}

// standInForPath serves O_PATH. SECCOMP_IOCTL_NOTIF_ADDFD takes no such descriptor,
// so the caller gets one for reading, if the file can be opened so with no effect.
func (o opening) standInForPath(pinned int) (int, error) {
	st, err := fstat(pinned)
	switch {
	case err != nil:
		return -1, err
	case o.has(unix.O_DIRECTORY) && kind(&st) != unix.S_IFDIR:
		return -1, unix.ENOTDIR
	case kind(&st) != unix.S_IFDIR && kind(&st) != unix.S_IFREG:
		return -1, unix.ENOSYS
	}
	o.flags = unix.O_RDONLY
	fd, err := o.reopen(pinned)
	if isDenial(err) || err == unix.EACCES || err == unix.EPERM {
		return -1, unix.ENOSYS
	}
	return fd, err
}

// walk is a lookup under RESOLVE_ flags. The kernel cannot make it for the broker,
// since /proc/self would be sbx, so it goes one name at a time.
type walk struct {
	*resolver
	flags uint64
	// start is the call's directory, and so the root of a scoped lookup.
	start int
	// knowsRoot is set once the kernel would have looked up the root. Until then it
	// takes every absolute symlink for a crossing of mounts: see nd_jump_root.
	knowsRoot bool
}

func (w *walk) has(flags uint64) bool { return w.flags&flags != 0 }

func (r *resolver) startWalk(dirfd int, path string, flags uint64) (w *walk, err error) {
	w = &walk{resolver: r, flags: flags, knowsRoot: path[0] == '/' || flags&scopedFlags != 0}
	if path[0] == '/' && !w.has(unix.RESOLVE_IN_ROOT) {
		r.links, r.viaProc = 0, false
		w.start, err = r.pinPlain(unix.AT_FDCWD, "/", true)
		return w, err
	}
	if w.start, err = r.start(dirfd, "."); err != nil {
		return nil, err
	}
	if st, err := fstat(w.start); err != nil || kind(&st) != unix.S_IFDIR {
		return nil, unix.ENOTDIR
	}
	return w, nil
}

// to pins what path leads to from dir. It also returns the last name, if that is an
// entry which could be opened or made, and then even with ENOENT.
func (w *walk) to(dir int, path string, follow, creates bool) (last place, at int, err error) {
	if at = dir; path[0] == '/' {
		if at, err = w.root(dir); err != nil {
			return place{}, -1, err
		}
	}
	for rest := strings.TrimLeft(path, "/"); rest != ""; {
		name, after, slash := strings.Cut(rest, "/")
		rest = strings.TrimLeft(after, "/")
		p, makes := place{dir: at, name: name}, creates && rest == ""
		if makes && slash && !p.special() {
			return place{}, -1, asKernelWould(p, unix.EISDIR)
		}
		last, at, err = w.step(p, follow || slash, makes, !slash)
		if slash && !makes {
			last = place{}
		}
		if err != nil {
			return last, -1, err
		}
		if st, _ := fstat(at); slash && kind(&st) != unix.S_IFDIR {
			return place{}, -1, unix.ENOTDIR
		}
		if rest != "" && p.dir != dir && p.dir != w.start && p.dir != at {
			w.caller.Drop(p.dir)
		}
	}
	return last, at, nil
}

// root returns where an absolute path leads from dir.
func (w *walk) root(dir int) (root int, err error) {
	if w.has(unix.RESOLVE_BENEATH) {
		return -1, unix.EXDEV
	}
	if root = w.start; !w.has(unix.RESOLVE_IN_ROOT) {
		root, err = w.pinPlain(unix.AT_FDCWD, "/", true)
	}
	if err == nil && w.has(unix.RESOLVE_NO_XDEV) {
		if crosses := !w.knowsRoot || positionOf(dir).mount != positionOf(root).mount; crosses {
			err = unix.EXDEV
		}
	}
	return root, err
}

// step is to for one name.
func (w *walk) step(p place, follow, creates, isLast bool) (place, int, error) {
	if p.name == ".." {
		up, err := w.up(p.dir)
		return place{}, up, err
	}
	fd, err := w.pin(p, follow)
	switch {
	case p.special():
		return place{}, fd, err
	case err != unix.ELOOP || w.has(unix.RESOLVE_NO_SYMLINKS):
		return p, fd, err
	}
	target, fd, err := w.readLink(p, isLast)
	switch {
	case err != nil:
	case target != "":
		return w.to(p.dir, target, true, creates)
	case w.has(unix.RESOLVE_NO_MAGICLINKS):
		err = unix.ELOOP
	case w.has(scopedFlags), w.has(unix.RESOLVE_NO_XDEV) && positionOf(fd).mount != positionOf(p.dir).mount:
		err = unix.EXDEV
	}
	return place{}, fd, err
}

// pin is pinPlain with the flags that the kernel can apply to a single name.
func (w *walk) pin(p place, follow bool) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | w.flags&(unix.RESOLVE_NO_XDEV|resolveCached)}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	return w.caller.Hold(unix.Openat2(p.dir, p.name, &how))
}

// up is the step "..", which a scoped lookup cannot take from its root.
func (w *walk) up(dir int) (int, error) {
	if w.knowsRoot = true; !w.has(scopedFlags) {
		return w.pin(place{dir: dir, name: ".."}, true)
	}
	if positionOf(dir) == positionOf(w.start) {
		same, err := w.pin(place{dir: dir, name: "."}, true)
		if err == nil && w.has(unix.RESOLVE_BENEATH) {
			err = unix.EXDEV
		}
		return same, err
	}
	up, err := w.pin(place{dir: dir, name: ".."}, true)
	if err != nil || positionOf(up) == positionOf(w.start) {
		return up, err
	}
	// A directory that was moved out meanwhile leads past the root. The kernel says EAGAIN too.
	root, rootErr := w.pathOf(w.start)
	if path, err := w.pathOf(up); err != nil || rootErr != nil || !policy.Within(path, root) {
		return -1, unix.EAGAIN
	}
	return up, nil
}

// position tells directories apart, and the mounts of one too.
type position struct {
	mount, ino   uint64
	major, minor uint32
}

// positionOf returns the zero position, which no file has, if it cannot tell.
func positionOf(fd int) position {
	var st unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_MNT_ID, &st)
	return position{st.Mnt_id, st.Ino, st.Dev_major, st.Dev_minor}
}
