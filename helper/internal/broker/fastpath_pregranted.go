//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

// Landlock takes no grant once it is in force, so a new directory at the top, such
// as node_modules, would stay slow. Grants follow inodes, though: the broker
// keeps a few empty granted directories in the cache, and moves one into place.
// Without them, unpacking 3,000 files takes 525 ms of CPU time and not 300. The
// package comment describes the risk.

const (
	pregrantedCount = 2
	// pregrantedNames is how many there can be, for runs that share a workspace.
	pregrantedNames = 8
)

// pregrantedDir is an empty directory in the cache that the floor grants.
type pregrantedDir struct {
	path string
	// fd holds a lock, so that no other run's floor grants the same directory.
	fd int
}

func (g *grants) pregrant(ruleset int) {
	if g.policy.Cache == "" {
		return
	}
	for i := 0; i < pregrantedNames && len(g.pregranted) < pregrantedCount; i++ {
		path := g.policy.Cache + "/.spare" + strconv.Itoa(i)
		fd, err := openDir(unix.AT_FDCWD, path, unix.O_RDONLY)
		if err == unix.ENOENT && unix.Mkdir(path, 0o700) == nil {
			fd, err = openDir(unix.AT_FDCWD, path, unix.O_RDONLY)
		}
		if err != nil {
			continue
		}
		if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil && isAt(fd, path) && g.grant(ruleset, fd) {
			g.pregranted = append(g.pregranted, pregrantedDir{path, fd})
		} else {
			_ = unix.Close(fd)
		}
	}
}

// mkdirFromPregranted reports whether it has made the directory. If not, nothing has changed.
func (h *fileHandler) mkdirFromPregranted(p place, mode uint32) bool {
	if h.grants.granted == nil || p.special() || h.judge.layer != h.judge.layers.root {
		return false
	}
	path, err := h.paths.pathTo(p)
	if err != nil || path != h.grants.policy.Workspace+"/"+p.name || !h.grants.writableThroughout(path) {
		return false
	}
	umask, err := h.caller.Umask()
	if _, found := p.lstat(); err != nil || found != unix.ENOENT {
		return false
	}
	defer h.pathMu.lock()()
	if len(h.grants.pregranted) == 0 || h.judge.mayChange(policy.Request{Op: policy.Mkdir, Path: path, Exclusive: true}) != nil {
		return false
	}
	s := h.grants.pregranted[0]
	h.grants.pregranted = h.grants.pregranted[1:]
	// Closing it drops the lock, which the command may want to take itself.
	defer unix.Close(s.fd)
	mode &= (0o777 | unix.S_ISVTX) &^ uint32(umask)
	if mode&0o700 != 0o700 || !h.passesForNew(s, p.dir) {
		return false
	}
	h.recordCreate(p, path)
	h.judge.layer.innermost().births.adopt(s.fd)
	return unix.Fchmod(s.fd, mode) == nil && unix.UtimesNanoAt(s.fd, "", nil, unix.AT_EMPTY_PATH) == nil &&
		unix.Renameat2(unix.AT_FDCWD, s.path, p.dir, p.name, unix.RENAME_NOREPLACE) == nil
}

// passesForNew reports whether s is what mkdir would make in parent: empty,
// the user's, and with nothing to inherit, such as a group, an ACL or a flag.
func (h *fileHandler) passesForNew(s pregrantedDir, parent int) bool {
	above, err := h.caller.Hold(openDir(parent, ".", unix.O_RDONLY))
	if err != nil || !isAt(s.fd, s.path) {
		return false
	}
	own, ownErr := fstat(s.fd)
	top, topErr := fstat(above)
	names, listErr := proc.ListDir(s.fd)
	if cmp.Or(ownErr, topErr, listErr) != nil || len(names) > 0 {
		return false
	}
	users := int(own.Uid) == unix.Geteuid() && int(own.Gid) == unix.Getegid()
	sameGroup := top.Mode&unix.S_ISGID == 0 && own.Gid == top.Gid
	return users && sameGroup && inherited(s.fd) == inherited(above)
}

// inherited sums up what a directory passes on. One with attributes equals no other.
func inherited(dir int) (sum struct {
	flags, fd int
	label     [256]byte
}) {
	const indexed = 0x1000                                     // FS_INDEX_FL, which a directory gets by growing
	flags, _ := unix.IoctlGetUint32(dir, unix.FS_IOC_GETFLAGS) // not every file system has them
	sum.flags = int(flags &^ indexed)
	size, _ := unix.Flistxattr(dir, nil)
	const selinux = "security.selinux"
	n, _ := unix.Fgetxattr(dir, selinux, sum.label[:])
	if onlyLabel := n > 0 && size == len(selinux)+1; size > 0 && !onlyLabel {
		sum.fd = dir
	}
	return sum
}
