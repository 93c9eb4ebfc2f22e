//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// Renames, links and symlinks are never continued, even where the floor would
// allow them: only they can make a path lead somewhere else, and pathMu
// has to cover that.

// createEntry judges q for the new name at p, and has act make it. act must fail if the name exists.
func (h *fileHandler) createEntry(p place, q policy.Request, usesUmask bool, act func() error) error {
	if usesUmask {
		umask, err := h.caller.Umask()
		if err != nil {
			return err
		}
		defer h.pathMu.rlockWithUmask(umask)()
	} else {
		defer h.pathMu.rlock()()
	}
	return h.createEntryLocked(p, q, act)
}

// createEntryLocked is createEntry for a caller that holds pathMu.
func (h *fileHandler) createEntryLocked(p place, q policy.Request, act func() error) error {
	if p.special() {
		return asKernelWould(p, unix.EEXIST)
	}
	path, err := h.paths.pathTo(p)
	if err != nil {
		return err
	}
	q.Path, q.Exclusive = path, true
	if err := h.judge.mayChange(q); err != nil {
		switch _, found := p.lstat(); {
		case found == nil:
			return unix.EEXIST
		case found != unix.ENOENT:
			return found
		case p.slashes != "" && q.Op != policy.Mkdir, isGone(p.dir), policy.Within(path, "/proc"):
			return unix.ENOENT
		}
		return err
	}
	h.recordCreate(p, path)
	if err := h.actor.do(act); err != nil {
		return err
	}
	h.noteEntry(path, true)
	return nil
}

func isGone(dir int) bool {
	st, err := fstat(dir)
	return err == nil && st.Nlink == 0
}

func (h *fileHandler) mkdir(n name, mode uint32) error {
	h.judge.layer.innermost().births.awaitTick()
	p, err := h.placeUnlessFloor(n, false)
	if err != nil || h.mkdirFromPregranted(p, mode) {
		return err
	}
	return h.createEntry(p, policy.Request{Op: policy.Mkdir}, true, func() error { return unix.Mkdirat(p.dir, p.last(), mode) })
}

func (h *fileHandler) mknod(n name, mode uint32) error {
	op, device := policy.Move, false
	switch mode & unix.S_IFMT {
	case 0, unix.S_IFREG:
		op = policy.Create
	case unix.S_IFIFO, unix.S_IFSOCK:
	case unix.S_IFCHR, unix.S_IFBLK:
		device = true
	case unix.S_IFDIR:
		return unix.EPERM
	default:
		return unix.EINVAL
	}
	p, err := h.paths.placeOf(n)
	if err != nil {
		return err
	}
	return h.createEntry(p, policy.Request{Op: op}, true, func() error {
		if !device {
			return unix.Mknodat(p.dir, p.last(), mode, 0)
		} else if _, err := p.lstat(); err == nil {
			return unix.EEXIST
		}
		return unix.EPERM
	})
}

func (h *fileHandler) symlink(targetAddr uint64, n name) error {
	target, err := h.caller.ReadPath(targetAddr)
	if err != nil {
		return err
	}
	p, err := h.paths.placeOf(n)
	if err != nil {
		return err
	}
	return h.createEntry(p, policy.Request{Op: policy.Move}, false, func() error { return unix.Symlinkat(target, p.dir, p.last()) })
}

func (h *fileHandler) link(from, to name, flags int) error {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	defer h.pathMu.rlock()()
	// AT_SYMLINK_FOLLOW is the opposite of what the metadata calls have.
	lookup := flags & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	source, err := h.paths.resolve(subject{name: from, flags: lookup})
	if err != nil {
		return err
	}
	p, err := h.paths.placeOf(to)
	if err != nil {
		return err
	}
	h.recordLink(&source)
	return h.createEntryLocked(p, arrival(&source.stat, source.path, policy.Link), func() error {
		// A second name would make the file as writable as that name is. EXDEV
		// has tools fall back to a copy, as they do under Landlock alone.
		err := h.judge.mayChange(policy.Request{Op: policy.SetMetadata, Path: source.path, Via: policy.Link, Exclusive: source.nameless()})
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
		h.hardLinks.linking(&source)
		return unix.Linkat(unix.AT_FDCWD, linkTo(source.fd), p.dir, p.last(), unix.AT_SYMLINK_FOLLOW)
	})
}

func (h *fileHandler) unlink(n name, flags int) error {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return unix.EINVAL
	}
	p, err := h.placeToRemove(n)
	if err != nil {
		return err
	}
	if p.special() {
		return unix.Unlinkat(p.dir, p.last(), flags) // it can only fail, and knows how
	}
	defer h.pathMu.rlock()()
	path, err := h.paths.pathTo(p)
	if err != nil {
		return err
	}
	if err := h.judge.mayChange(policy.Request{Op: policy.Remove, Path: path}); err != nil {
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
	h.removalWasRecorded = h.journal.Wants(path)
	act := func() error { return unix.Unlinkat(p.dir, p.last(), flags) }
	if err := h.journal.Remove(p.at(path), func() error { return h.actor.do(act) }); err != nil {
		return err
	}
	h.noteEntry(path, false)
	return nil
}
