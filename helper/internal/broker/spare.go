//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// Landlock takes no grant once it is in force, so a new folder at the top, such
// as node_modules, would stay slow. Grants follow inodes, though: the broker
// keeps a few empty granted folders in the cache, and moves one into place.

const (
	spareCount = 2
	// spareNames is how many there can be, for runs that share a workspace.
	spareNames = 8
)

type spare struct {
	path string
	// fd holds a lock, so that no other run's floor grants the same folder.
	fd int
}

// spares is guarded by the lock on names.
type spares struct{ left []spare }

func (s *spares) claim(b *Broker, ruleset int) {
	if b.Policy.Cache == "" {
		return
	}
	for i := 0; i < spareNames && len(s.left) < spareCount; i++ {
		path := b.Policy.Cache + "/.spare" + strconv.Itoa(i)
		fd, err := openFolder(unix.AT_FDCWD, path, unix.O_RDONLY)
		if err == unix.ENOENT && unix.Mkdir(path, 0o700) == nil {
			fd, err = openFolder(unix.AT_FDCWD, path, unix.O_RDONLY)
		}
		if err != nil {
			continue
		}
		if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil && isAt(fd, path) && b.grant(ruleset, fd) {
			s.left = append(s.left, spare{path, fd})
		} else {
			_ = unix.Close(fd)
		}
	}
}

func isAt(fd int, path string) bool {
	var named unix.Stat_t
	held, err := fstat(fd)
	return err == nil && unix.Lstat(path, &named) == nil && identify(&named) == identify(&held)
}

// mkdirFromSpare reports whether it has made the folder. If not, nothing has changed.
func (c *call) mkdirFromSpare(p place, mode uint32) bool {
	if c.granted == nil || p.special() || c.layer != c.layers.root {
		return false
	}
	path, err := c.pathTo(p)
	if err != nil || path != c.Policy.Workspace+"/"+p.name || !c.writableThroughout(path) {
		return false
	}
	umask, err := c.callerUmask()
	if _, found := p.lstat(); err != nil || found != unix.ENOENT {
		return false
	}
	defer c.exclude()()
	if len(c.spares.left) == 0 || c.mayChange(policy.Mkdir, path, true) != nil {
		return false
	}
	s := c.spares.left[0]
	c.spares.left = c.spares.left[1:]
	// Closing it drops the lock, which the command may want to take itself.
	defer unix.Close(s.fd)
	mode &= (0o777 | unix.S_ISVTX) &^ uint32(umask)
	return mode&0o700 == 0o700 && c.passesForNew(s, p.dir) && unix.Fchmod(s.fd, mode) == nil && unix.UtimesNanoAt(s.fd, "", nil, unix.AT_EMPTY_PATH) == nil &&
		unix.Renameat2(unix.AT_FDCWD, s.path, p.dir, p.name, unix.RENAME_NOREPLACE) == nil
}

// passesForNew reports whether a spare is what mkdir would make in parent: empty,
// the user's, and with nothing to inherit, such as a group, an ACL or a flag.
func (c *call) passesForNew(s spare, parent int) bool {
	above, err := c.hold(openFolder(parent, ".", unix.O_RDONLY))
	if err != nil || !isAt(s.fd, s.path) {
		return false
	}
	own, ownErr := fstat(s.fd)
	top, topErr := fstat(above)
	names, listErr := list(s.fd)
	if cmp.Or(ownErr, topErr, listErr) != nil || len(names) > 0 || top.Mode&unix.S_ISGID != 0 ||
		int(own.Uid) != unix.Geteuid() || int(own.Gid) != unix.Getegid() || own.Gid != top.Gid {
		return false
	}
	return inherited(s.fd) == inherited(above)
}

// inherited sums up what a folder passes on. One with attributes equals no other.
func inherited(dir int) (sum struct {
	flags, fd int
	label     [256]byte
}) {
	const indexed = 0x1000                                     // FS_INDEX_FL, which a folder gets by growing
	flags, _ := unix.IoctlGetUint32(dir, unix.FS_IOC_GETFLAGS) // not every file system has them
	sum.flags = int(flags &^ indexed)
	size, _ := unix.Flistxattr(dir, nil)
	if n, _ := unix.Fgetxattr(dir, "security.selinux", sum.label[:]); size > 0 && (n <= 0 || size != len("security.selinux")+1) {
		sum.fd = dir
	}
	return sum
}
