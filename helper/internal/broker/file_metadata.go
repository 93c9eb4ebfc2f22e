//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/policy"
)

// Landlock does not see these calls (CAVEATS in landlock(7)), so none is ever continued.

const (
	maxXattrName  = 256
	maxXattrValue = 65536
)

// alter judges a change of metadata, and has act make it.
func (h *fileHandler) alter(s subject, act func(f *file) error) error {
	defer h.pathMu.rlock()()
	f, err := h.paths.resolve(s)
	if err != nil {
		return err
	}
	owns := func(s *sandbox) bool {
		return h.terminals.maker(&f.stat).in(s) || s.policy.Policy.Waives(policy.Metadata)
	}
	q := policy.Request{Op: policy.SetMetadata, Path: f.path, Own: f.nameless()}
	if err := h.judge.mayOwning(q, owns); err != nil {
		return err
	}
	if err := h.unshare(&f); err != nil {
		return err
	}
	h.recordAlter(&f)
	return act(&f)
}

func (h *fileHandler) chmod(s subject, mode uint32) error {
	return h.alter(s, func(f *file) error {
		switch {
		case kind(&f.stat) == unix.S_IFLNK:
			return unix.EOPNOTSUPP
		case kind(&f.stat) != unix.S_IFDIR:
			mode = h.withoutSetID(f.path, mode)
		}
		return unix.Fchmodat(h.caller.Proc.OwnFDs, strconv.Itoa(f.fd), mode, 0)
	})
}

func (h *fileHandler) chown(s subject, uid, gid int) error {
	return h.alter(s, func(f *file) error { return unix.Fchownat(f.fd, "", uid, gid, unix.AT_EMPTY_PATH) })
}

func (h *fileHandler) utime(n name, addr uint64) error {
	if addr == 0 {
		return h.setTimes(n, nil, 0)
	}
	var times unix.Utimbuf
	if err := h.caller.Read(addr, caller.BytesOf(&times)); err != nil {
		return err
	}
	return h.setTimes(n, []unix.Timespec{{Sec: times.Actime}, {Sec: times.Modtime}}, 0)
}

func (h *fileHandler) utimes(n name, addr uint64) error {
	if addr == 0 {
		return h.setTimes(n, nil, 0)
	}
	var times [2]unix.Timeval
	if err := h.caller.Read(addr, caller.BytesOf(&times)); err != nil {
		return err
	}
	var precise []unix.Timespec
	for _, t := range times {
		if t.Usec < 0 || t.Usec >= 1e6 {
			return unix.EINVAL
		}
		precise = append(precise, unix.Timespec{Sec: t.Sec, Nsec: t.Usec * 1000})
	}
	return h.setTimes(n, precise, 0)
}

func (h *fileHandler) utimensat(n name, addr uint64, flags int) error {
	if addr == 0 {
		return h.setTimes(n, nil, flags)
	}
	var times [2]unix.Timespec
	if err := h.caller.Read(addr, caller.BytesOf(&times)); err != nil {
		return err
	}
	if times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
		return nil // the kernel does not even look at the path
	}
	return h.setTimes(n, times[:], flags)
}

func (h *fileHandler) setTimes(n name, times []unix.Timespec, flags int) error {
	s := subject{name: n, flags: flags, opened: n.addr == 0 && n.dir != unix.AT_FDCWD}
	if s.opened && flags != 0 {
		return unix.EINVAL
	}
	err := h.alter(s, func(f *file) error { return unix.UtimesNanoAt(f.fd, "", times, unix.AT_EMPTY_PATH) })
	switch denied, ok := errors.AsType[*denial](err); {
	case ok && slices.ContainsFunc(times, isBadTime):
		return unix.EINVAL
	case ok && times == nil && h.judge.decide(policy.Request{Op: policy.Write, Path: denied.request.Path}).Allowed:
		return nil // scripts touch /dev/null, whose times mean nothing
	}
	return err
}

func isBadTime(t unix.Timespec) bool {
	inRange := t.Nsec >= 0 && t.Nsec < 1e9
	return !inRange && t.Nsec != unix.UTIME_NOW && t.Nsec != unix.UTIME_OMIT
}

func (h *fileHandler) xattrName() (string, error) {
	name, err := h.caller.ReadString(h.caller.Args[1], maxXattrName)
	if err == unix.ENAMETOOLONG || (err == nil && name == "") {
		err = unix.ERANGE
	}
	return name, err
}

func (h *fileHandler) setxattr(s subject) error {
	flags := h.caller.IntArg(4)
	if flags&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) != 0 {
		return h.badXattr(s, unix.EINVAL)
	}
	name, err := h.xattrName()
	if err != nil {
		return h.badXattr(s, err)
	}
	if h.caller.Args[3] > maxXattrValue {
		return h.badXattr(s, unix.E2BIG)
	}
	value := make([]byte, h.caller.Args[3])
	if err := h.caller.Read(h.caller.Args[2], value); err != nil {
		return h.badXattr(s, err)
	}
	return h.alter(s, func(f *file) error {
		h.recordWrite(f)
		return unix.Setxattr(linkTo(f.fd), name, value, flags)
	})
}

func (h *fileHandler) removexattr(s subject) error {
	name, err := h.xattrName()
	if err != nil {
		return h.badXattr(s, err)
	}
	return h.alter(s, func(f *file) error {
		h.recordWrite(f)
		return unix.Removexattr(linkTo(f.fd), name)
	})
}
