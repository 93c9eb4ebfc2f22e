//go:build linux && (amd64 || arm64)

package broker

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

const (
	tmpFile = unix.O_TMPFILE &^ unix.O_DIRECTORY
	// openFlags are all that the kernel knows, in a range without a gap on
	// both architectures. openat ignores the rest, and openat2 refuses them.
	openFlags = unix.O_ACCMODE | (tmpFile<<1-1)&^(unix.O_CREAT-1)
	// maxRetries bounds how often an open starts over because its file came or went.
	maxRetries = 100
)

// opening is one call of open(2).
type opening struct {
	*fileHandler
	flags int
	mode  uint32
}

func (o opening) has(flags int) bool { return o.flags&flags == flags }
func (o opening) reads() bool        { return o.flags&unix.O_ACCMODE != unix.O_WRONLY }
func (o opening) writes() bool       { return o.flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0 }

// floorCanJudge reports whether the call may be continued, whatever its path
// becomes. Flags that are in a register stay as they are.
func (o opening) floorCanJudge() bool {
	// Before ABI 3, Landlock lets a read-only open truncate: see landlock(7).
	truncatesUnseen := o.flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_RDONLY|unix.O_TRUNC
	readNeedsBroker := o.floor.TrapReads && o.reads()
	// An inner sandbox has a floor of its own, which is not worth working out.
	return !o.mustPerform && !truncatesUnseen && !readNeedsBroker && !o.judge.layer.nested()
}

// errAgain starts an open over.
var errAgain = errors.New("the file came or went")

func (h *fileHandler) open(n name, flags int, mode uint32) (int, error) {
	o := opening{h, flags & openFlags, mode & 0o7777}
	badTmpFile := o.has(tmpFile) && (!o.has(unix.O_DIRECTORY) || o.flags&unix.O_ACCMODE == unix.O_RDONLY)
	if badTmpFile || o.has(unix.O_CREAT|unix.O_DIRECTORY) {
		return 0, unix.EINVAL
	}
	var p place
	var err error
	if o.floorCanJudge() && !o.has(tmpFile) {
		p, err = h.placeUnlessFloor(n, !o.has(unix.O_CREAT|unix.O_EXCL))
	} else {
		p, err = h.paths.placeOf(n)
	}
	if err == unix.EPERM && o.floorCanJudge() {
		return 0, errContinue // a program that may not be read cannot be looked into
	} else if err != nil {
		return 0, err
	}
	if flags&(unix.O_CREAT|unix.O_TRUNC) != 0 {
		if err := h.caller.CheckFDLimit(1); err != nil {
			return 0, err
		}
	}
	fd, err := o.resolve(p)
	if err != nil {
		return 0, err
	}
	return h.caller.AddFD(fd, o.has(unix.O_CLOEXEC))
}

// resolve follows the last name until it comes to something to open.
func (o opening) resolve(p place) (int, error) {
	for range maxLinks + maxRetries {
		if o.has(tmpFile) || p.special() || p.slashes != "" {
			return o.directory(p)
		}
		st, err := p.lstat()
		var fd int
		switch {
		case err == unix.ENOENT && o.has(unix.O_CREAT):
			fd, err = o.create(p)
		case err != nil:
		case o.has(unix.O_CREAT | unix.O_EXCL):
			err = unix.EEXIST
		case kind(&st) != unix.S_IFLNK:
			fd, err = o.existing(p, &st)
		case o.has(unix.O_NOFOLLOW | unix.O_DIRECTORY):
			err = unix.ENOTDIR
		case o.has(unix.O_NOFOLLOW):
			err = unix.ELOOP
		default:
			var target string
			if target, fd, err = o.paths.readLink(p, true); target != "" {
				if p, err = o.paths.parent(p.dir, target); err == nil {
					continue
				}
			} else if err == nil {
				return o.reopen(fd)
			}
		}
		if !errors.Is(err, errAgain) {
			return fd, err
		}
	}
	return -1, unix.EAGAIN
}

// directory opens a path that can only be a directory.
func (o opening) directory(p place) (int, error) {
	if o.has(unix.O_CREAT) && !p.special() {
		return -1, asKernelWould(p, unix.EISDIR)
	}
	dir, err := o.paths.lookup(p.dir, p.last(), !o.has(unix.O_NOFOLLOW))
	if err != nil {
		return -1, err
	}
	if !o.has(tmpFile) {
		return o.reopen(dir)
	}
	if st, err := fstat(dir); err != nil || kind(&st) != unix.S_IFDIR {
		return -1, unix.ENOTDIR
	}
	umask, err := o.caller.Umask()
	if err != nil {
		return -1, err
	}
	defer o.pathMu.rlockWithUmask(umask)()
	path, err := o.paths.pathTo(place{dir: dir, name: "#"})
	if err == nil {
		err = o.judge.mayChange(policy.Request{Op: policy.Create, Path: path, Exclusive: true})
	}
	if err != nil {
		return -1, err
	}
	return o.actor.open(func() (int, error) { return unix.Openat(dir, ".", o.flags|unix.O_CLOEXEC, o.mode) })
}

func (o opening) create(p place) (int, error) {
	if path, err := o.paths.pathTo(p); err == nil && o.floorCanJudge() && o.floorWrites(path) {
		o.recordCreate(p, path)
		return -1, errContinue
	}
	fd := -1
	err := o.createEntry(p, policy.Request{Op: policy.Create}, true, func() (err error) {
		// With O_EXCL it follows no link and cannot block.
		if fd, err = unix.Openat(p.dir, p.name, o.flags|unix.O_EXCL|unix.O_CLOEXEC, o.mode); err == nil {
			o.caller.Adopt(fd) // above the ceiling too: the file is there now
		}
		return err
	})
	if err == unix.EEXIST && !o.has(unix.O_EXCL) {
		err = errAgain
	}
	return fd, err
}

func (o opening) existing(p place, st *unix.Stat_t) (int, error) {
	path, err := o.paths.pathTo(p)
	if err != nil {
		return -1, err
	}
	f := file{fd: p.dir, name: p.name, stat: *st, path: path}
	if isDevice(st) {
		// Opening a device can have effects, so judge the very one.
		pinned, err := o.paths.pinPlain(p.dir, p.name, false)
		if err != nil {
			return -1, errAgain
		}
		return o.reopen(pinned)
	}
	if err := o.mayOpen(&f); err != nil {
		if cause, masked := o.maskedRead(&f, err); masked {
			return o.openMasked(p, &f, cause)
		}
		return -1, err
	}
	if o.has(unix.O_CREAT) && kernelWouldNotCreate(p, st) {
		return -1, unix.EACCES
	}
	fd, err := o.perform(p.dir, p.name, o.flags, unix.RESOLVE_NO_SYMLINKS, st)
	if err == unix.ELOOP || err == unix.ENOENT {
		return -1, errAgain
	} else if err != nil {
		return -1, err
	}
	if now, err := fstat(fd); err != nil || !o.verdictHolds(st, &now) {
		o.caller.Drop(fd)
		return -1, errAgain
	}
	return fd, nil
}

// verdictHolds reports whether the file that was opened is as good as the one that was
// judged. Another of its kind under the same name is, unless the first was allowed for
// being a standard stream.
func (o opening) verdictHolds(judged, opened *unix.Stat_t) bool {
	if identify(opened) == identify(judged) {
		return true
	}
	return kind(opened) == kind(judged) && !o.isStream(o.judge.layer.sandboxes[0], judged)
}

// kernelWouldNotCreate keeps fs.protected_regular and fs.protected_fifos in
// force, which apply only to an open with O_CREAT. See proc_sys_fs(5).
func kernelWouldNotCreate(p place, st *unix.Stat_t) bool {
	if int(st.Uid) == unix.Geteuid() {
		return false
	}
	dir, err := fstat(p.dir)
	if err != nil || dir.Mode&unix.S_ISVTX == 0 || dir.Uid == st.Uid {
		return false
	}
	setting := "/proc/sys/fs/protected_regular"
	if kind(st) == unix.S_IFIFO {
		setting = "/proc/sys/fs/protected_fifos"
	}
	level, _ := os.ReadFile(setting)
	switch {
	case bytes.HasPrefix(level, []byte("0")):
		return false
	case bytes.HasPrefix(level, []byte("2")):
		return dir.Mode&(unix.S_IWOTH|unix.S_IWGRP) != 0
	}
	return dir.Mode&unix.S_IWOTH != 0
}

// reopen opens a file that is pinned already.
func (o opening) reopen(pinned int) (int, error) {
	f, err := o.paths.describe(pinned)
	if err != nil {
		return -1, err
	}
	if kind(&f.stat) == unix.S_IFCHR && !o.has(unix.O_DIRECTORY) {
		if fd, handled, err := o.terminal(&f); handled {
			return fd, err
		}
	}
	if err := o.mayOpen(&f); err != nil {
		return -1, err
	}
	return o.again(&f)
}

// again opens a pinned file that has been judged.
func (o opening) again(f *file) (int, error) {
	if kind(&f.stat) == unix.S_IFDIR && o.has(unix.O_NOFOLLOW) {
		// This way the flag stays on the descriptor, if the directory can be searched.
		if fd, err := o.perform(f.fd, ".", o.flags, 0, &f.stat); err == nil {
			return fd, nil
		}
	}
	return o.perform(o.caller.Proc.OwnFDs, strconv.Itoa(f.fd), o.flags&^unix.O_NOFOLLOW, 0, &f.stat)
}

// mayOpen returns nil if the broker may open a file that exists.
func (o opening) mayOpen(f *file) error {
	switch {
	case kind(&f.stat) == unix.S_IFDIR && o.has(unix.O_CREAT|unix.O_EXCL):
		return unix.EEXIST
	case kind(&f.stat) == unix.S_IFDIR && (o.writes() || o.has(unix.O_CREAT)):
		return unix.EISDIR
	case kind(&f.stat) == unix.S_IFDIR:
		return o.caller.StillWaiting()
	case o.has(unix.O_DIRECTORY):
		return unix.ENOTDIR
	case kind(&f.stat) == unix.S_IFLNK:
		return unix.ELOOP
	case !strings.HasPrefix(f.path, "/"), f.isMemfd():
		if o.floorCanJudge() {
			return errContinue
		}
		return o.caller.StillWaiting()
	}
	q := policy.Request{Op: policy.Read, Path: f.path, Type: typeOf(&f.stat), Process: o.judge.processOf(f.path)}
	if o.writes() {
		q.Op, q.OwnEntry = policy.Write, o.isAnonymous(f)
	}
	if o.reads() && inSecondProc(f) {
		q.Process = policy.Outside
	}
	maker := o.terminals.maker(&f.stat)
	owns := func(s *sandbox) bool { return o.isStream(s, &f.stat) || maker.in(s) }
	if err := o.judge.mayOwning(q, owns); err != nil {
		return err
	}
	// An inner sbx's word about its streams counts for its own policy alone.
	isStream := o.isStream(o.judge.layer.sandboxes[0], &f.stat)
	linked := !isStream && o.writes() && f.hasOtherNames()
	if linked {
		if err := o.unshareToWrite(f); err != nil {
			return err
		}
	}
	if !isStream { // what goes to it through the stream itself is not recorded either
		o.record(f)
	}
	floorAllows := isStream || maker == nil && o.floorWrites(f.path)
	if floorAllows && !linked && o.floorCanJudge() { // a link of /proc would still lead to the old inode
		return errContinue
	}
	return nil
}

// isStream reports whether a file is behind a standard stream that allows this open.
func (o opening) isStream(of *sandbox, st *unix.Stat_t) bool {
	return slices.ContainsFunc(of.streams, func(s landlock.Stream) bool {
		mayRead, mayWrite := s.Read || !o.reads(), s.Write || !o.writes()
		return (inode{s.Dev, s.Ino}) == identify(st) && mayRead && mayWrite
	})
}

// perform opens a file that exists. It holds no lock, since a FIFO or a lease can keep it waiting.
func (o opening) perform(dir int, name string, flags int, resolve uint64, st *unix.Stat_t) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags&^(unix.O_CREAT|unix.O_EXCL) | unix.O_CLOEXEC | unix.O_NOCTTY), Resolve: resolve}
	if kind(st) == unix.S_IFREG || kind(st) == unix.S_IFDIR {
		return o.actor.open(func() (int, error) { return unix.Openat2(dir, name, &how) })
	}
	path := append([]byte(name), 0)
	return o.actor.open(func() (int, error) {
		return o.caller.Blocking(func() (uintptr, unix.Errno) {
			fd, _, errno := unix.Syscall6(unix.SYS_OPENAT2, uintptr(dir), uintptr(unsafe.Pointer(&path[0])),
				uintptr(unsafe.Pointer(&how)), unix.SizeofOpenHow, 0, 0)
			return fd, errno
		}, func() { path[0] = 0 })
	})
}
