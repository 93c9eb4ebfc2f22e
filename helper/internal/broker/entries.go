//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// Renames, links and symlinks are never continued, even where the floor would
// allow them: only they can make a path lead somewhere else, and the lock on
// names has to cover that.

// mayChange judges a change to the name at path. With fresh, the act fails if the name exists.
func (c *call) mayChange(op policy.Op, path string, fresh bool) error {
	return c.mayOwning(policy.Request{Op: op, Path: path}, func(s *sandbox) bool { return s.madeEntry(path) || fresh && s.takesEntry(path) })
}

func isDenial(err error) bool {
	_, denied := errors.AsType[*denial](err)
	return denied
}

// make judges a new name and has act make it. act must fail if the name exists.
func (c *call) make(p place, op policy.Op, usesUmask bool, act func() error) error {
	if usesUmask {
		umask, err := c.callerUmask()
		if err != nil {
			return err
		}
		defer c.shareWithUmask(umask)()
	} else {
		defer c.share()()
	}
	return c.makeLocked(p, op, act)
}

func (c *call) makeLocked(p place, op policy.Op, act func() error) error {
	if p.special() {
		return c.asKernelWould(p, unix.EEXIST)
	}
	path, err := c.pathTo(p)
	if err != nil {
		return err
	}
	if err := c.mayChange(op, path, true); err != nil {
		switch _, found := p.lstat(); {
		case found == nil:
			return unix.EEXIST
		case found != unix.ENOENT:
			return found
		case p.slashes != "" && op != policy.Mkdir, isGone(p.dir), policy.Within(path, "/proc"):
			return unix.ENOENT
		}
		return err
	}
	if op != policy.Mkdir && c.indexHash(path) != 0 {
		return c.refuseIndex(path)
	}
	if err := c.act(act); err != nil {
		return err
	}
	c.noteEntry(path, true)
	return nil
}

func isGone(dir int) bool {
	st, err := fstat(dir)
	return err == nil && st.Nlink == 0
}

// asKernelWould returns errno, unless the folder cannot even be searched.
func (c *call) asKernelWould(p place, errno error) error {
	if _, err := (place{dir: p.dir, name: "."}).lstat(); err != nil {
		return err
	}
	return errno
}

func (c *call) mkdir(n name, mode uint32) error {
	p, err := c.placeUnlessFloor(n, false)
	if err != nil || c.mkdirFromSpare(p, mode) {
		return err
	}
	return c.make(p, policy.Mkdir, true, func() error { return unix.Mkdirat(p.dir, p.last(), mode) })
}

func (c *call) mknod(n name, mode uint32) error {
	op, isDevice := policy.Move, false
	switch mode & unix.S_IFMT {
	case 0, unix.S_IFREG:
		op = policy.Create
	case unix.S_IFIFO, unix.S_IFSOCK:
	case unix.S_IFCHR, unix.S_IFBLK:
		isDevice = true
	case unix.S_IFDIR:
		return unix.EPERM
	default:
		return unix.EINVAL
	}
	p, err := c.placeOf(n)
	if err != nil {
		return err
	}
	return c.make(p, op, true, func() error {
		if !isDevice {
			return unix.Mknodat(p.dir, p.last(), mode, 0)
		} else if _, err := p.lstat(); err == nil {
			return unix.EEXIST
		}
		return unix.EPERM
	})
}

func (c *call) symlink(targetAddr uint64, n name) error {
	target, err := c.path(targetAddr)
	if err != nil {
		return err
	}
	p, err := c.placeOf(n)
	if err != nil {
		return err
	}
	return c.make(p, policy.Move, false, func() error { return unix.Symlinkat(target, p.dir, p.last()) })
}

func (c *call) link(from, to name, flags int) error {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	defer c.share()()
	// AT_SYMLINK_FOLLOW is the opposite of what the metadata calls have.
	lookup := flags & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	source, err := c.resolve(subject{name: from, flags: lookup})
	if err != nil {
		return err
	}
	p, err := c.placeOf(to)
	if err != nil {
		return err
	}
	return c.makeLocked(p, arrival(&source.stat), func() error {
		// A second name would make the file as writable as that name is. EXDEV
		// has tools fall back to a copy, as they do under Landlock alone.
		err := c.mayChange(policy.SetMetadata, source.path, source.nameless())
		if denied, ok := errors.AsType[*denial](err); ok {
			switch _, found := p.lstat(); {
			case found == nil:
				return unix.EEXIST
			case found != unix.ENOENT || p.slashes != "":
				return found
			}
			denied.errno = unix.EXDEV
		}
		if err != nil {
			return err
		}
		if path, _ := c.pathTo(p); c.opensSocket(&source.stat, source.path, path) {
			return unix.EACCES
		}
		if c.indexHash(source.path) != 0 {
			return unix.EXDEV
		}
		return unix.Linkat(unix.AT_FDCWD, linkTo(source.fd), p.dir, p.last(), unix.AT_SYMLINK_FOLLOW)
	})
}

// arrival is the act of putting an existing file at a new name.
func arrival(st *unix.Stat_t) policy.Op {
	if kind(st) == unix.S_IFREG {
		return policy.Create
	}
	return policy.Move
}

func (c *call) unlink(n name, flags int) error {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return unix.EINVAL
	}
	p, err := c.placeUnlessFloor(n, false)
	if err != nil {
		return err
	}
	if p.special() {
		return unix.Unlinkat(p.dir, p.last(), flags) // it can only fail, and knows how
	}
	defer c.share()()
	path, err := c.pathTo(p)
	if err != nil {
		return err
	}
	if err := c.mayChange(policy.Remove, path, false); err != nil {
		switch st, found := p.lstat(); {
		case found != nil:
			return found
		case p.slashes == "" || flags != 0:
			return err
		case kind(&st) == unix.S_IFDIR:
			return unix.EISDIR
		}
		return unix.ENOTDIR
	}
	if err := c.act(func() error { return unix.Unlinkat(p.dir, p.last(), flags) }); err != nil {
		return err
	}
	c.noteEntry(path, false)
	return nil
}
