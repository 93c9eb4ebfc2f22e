//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// Landlock does not see these calls, so none is ever continued.

const (
	maxXattrName  = 256
	maxXattrValue = 65536
)

// subject is the file that a call is about: by name, or as an open descriptor.
type subject struct {
	name
	flags  int
	opened bool
}

func (c *call) opened(i int) subject { return subject{dir: c.int(i), opened: true} }

func (c *call) resolve(s subject) (file, error) {
	if s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return file{}, unix.EINVAL
	}
	if s.opened {
		return c.openedFile(s.dir)
	}
	path, err := c.string(s.addr, unix.PathMax)
	switch {
	case err != nil:
		return file{}, err
	case path != "":
		return c.fileAt(s.dir, path, s.flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	case s.flags&unix.AT_EMPTY_PATH == 0:
		return file{}, unix.ENOENT
	}
	fd, err := c.pin(s.dir)
	if err != nil {
		return file{}, err
	}
	return c.describe(fd)
}

func (c *call) openedFile(number int) (file, error) {
	if number < 0 {
		return file{}, unix.EBADF
	}
	fd, err := c.borrow(number)
	if err == unix.EPERM { // as in Docker, which refuses pidfd_getfd
		fd, err = c.pin(number)
	} else if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_PATH != 0 {
		err = unix.EBADF
	}
	if err != nil {
		return file{}, err
	}
	return c.describe(fd)
}

// alter judges a change of metadata, and has act make it.
func (c *call) alter(s subject, act func(f *file) error) error {
	defer c.share()()
	f, err := c.resolve(s)
	if err != nil {
		return err
	}
	owns := func(s *sandbox) bool {
		return s.madeEntry(f.path) || c.terminals.maker(&f.stat).in(s) || s.policy.Policy.Waives(policy.Metadata)
	}
	if err := c.mayOwning(policy.Request{Op: policy.SetMetadata, Path: f.path, Own: f.nameless()}, owns); err != nil {
		return err
	}
	return act(&f)
}

func (c *call) chmod(s subject, mode uint32) error {
	return c.alter(s, func(f *file) error {
		switch {
		case kind(&f.stat) == unix.S_IFLNK:
			return unix.EOPNOTSUPP
		case kind(&f.stat) != unix.S_IFDIR && mode&(unix.S_ISUID|unix.S_ISGID) != 0:
			return unix.EPERM // on a folder they lend nothing, and shared trees need them
		}
		return unix.Fchmodat(c.ownFDs, strconv.Itoa(f.fd), mode, 0)
	})
}

func (c *call) chown(s subject, uid, gid int) error {
	return c.alter(s, func(f *file) error { return unix.Fchownat(f.fd, "", uid, gid, unix.AT_EMPTY_PATH) })
}

func (c *call) utime(n name, addr uint64) error {
	if addr == 0 {
		return c.setTimes(n, nil, 0)
	}
	var times unix.Utimbuf
	if err := c.read(addr, bytesOf(&times)); err != nil {
		return err
	}
	return c.setTimes(n, []unix.Timespec{{Sec: times.Actime}, {Sec: times.Modtime}}, 0)
}

func (c *call) utimes(n name, addr uint64) error {
	if addr == 0 {
		return c.setTimes(n, nil, 0)
	}
	var times [2]unix.Timeval
	if err := c.read(addr, bytesOf(&times)); err != nil {
		return err
	}
	var precise []unix.Timespec
	for _, t := range times {
		if t.Usec < 0 || t.Usec >= 1e6 {
			return unix.EINVAL
		}
		precise = append(precise, unix.Timespec{Sec: t.Sec, Nsec: t.Usec * 1000})
	}
	return c.setTimes(n, precise, 0)
}

func (c *call) utimensat(n name, addr uint64, flags int) error {
	if addr == 0 {
		return c.setTimes(n, nil, flags)
	}
	var times [2]unix.Timespec
	if err := c.read(addr, bytesOf(&times)); err != nil {
		return err
	}
	if times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
		return nil // the kernel does not even look at the path
	}
	return c.setTimes(n, times[:], flags)
}

func (c *call) setTimes(n name, times []unix.Timespec, flags int) error {
	s := subject{name: n, flags: flags, opened: n.addr == 0 && n.dir != unix.AT_FDCWD}
	if s.opened && flags != 0 {
		return unix.EINVAL
	}
	err := c.alter(s, func(f *file) error { return unix.UtimesNanoAt(f.fd, "", times, unix.AT_EMPTY_PATH) })
	switch denied, ok := errors.AsType[*denial](err); {
	case ok && slices.ContainsFunc(times, isBadTime):
		return unix.EINVAL
	case ok && times == nil && c.decide(policy.Request{Op: policy.Write, Path: denied.request.Path}).Allowed:
		return nil // scripts touch /dev/null, whose times mean nothing
	}
	return err
}

func isBadTime(t unix.Timespec) bool {
	return (t.Nsec < 0 || t.Nsec >= 1e9) && t.Nsec != unix.UTIME_NOW && t.Nsec != unix.UTIME_OMIT
}

func (c *call) xattrName() (string, error) {
	name, err := c.string(c.Args[1], maxXattrName)
	if err == unix.ENAMETOOLONG || err == nil && name == "" {
		err = unix.ERANGE
	}
	return name, err
}

func (c *call) setxattr(s subject) error {
	flags := c.int(4)
	if flags&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) != 0 {
		return c.badXattr(s, unix.EINVAL)
	}
	name, err := c.xattrName()
	if err != nil {
		return c.badXattr(s, err)
	}
	if c.Args[3] > maxXattrValue {
		return c.badXattr(s, unix.E2BIG)
	}
	value := make([]byte, c.Args[3])
	if err := c.read(c.Args[2], value); err != nil {
		return c.badXattr(s, err)
	}
	return c.alter(s, func(f *file) error { return unix.Setxattr(linkTo(f.fd), name, value, flags) })
}

func (c *call) removexattr(s subject) error {
	name, err := c.xattrName()
	if err != nil {
		return c.badXattr(s, err)
	}
	return c.alter(s, func(f *file) error { return unix.Removexattr(linkTo(f.fd), name) })
}

// badXattr chooses the error of a call with a bad name or value, whose file may
// be missing too. Kernels differ in which they look at first, so this one is asked.
func (c *call) badXattr(s subject, bad error) error {
	var noName [1]byte
	_, _, first := unix.Syscall6(uintptr(c.Nr), ^uintptr(0), uintptr(unsafe.Pointer(&noName)), 0, 0, 0, 0)
	if _, err := c.resolve(s); err != nil && first != unix.ERANGE {
		return err
	}
	return bad
}
