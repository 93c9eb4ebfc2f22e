//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// Handing the caller a descriptor costs several times as much as continuing its
// call. The floor cannot grant the workspace, but it can grant the folders at
// its top that hold nothing protected, and most writes go there.

// maxFolders bounds what those grants add to start-up.
const maxFolders = 64

// GrantFolders adds them to the ruleset, which must not be in force yet. A
// folder that is left out is only slower.
func (b *Broker) GrantFolders(ruleset int) {
	// Grants follow a folder wherever it is moved, and a glob could match there.
	if b.Policy.Policy.Name() != policy.WorkspaceWrite || b.Policy.GlobBeneath("/") || b.Floor.TrapReads || b.Floor.Writes(b.Policy.Workspace) {
		return
	}
	b.granted = map[inode]bool{}
	for _, folder := range b.Policy.Folders[:min(len(b.Policy.Folders), maxFolders)] {
		if !b.writableThroughout(folder) {
			continue
		}
		if fd, err := openFolder(unix.AT_FDCWD, folder, unix.O_PATH); err == nil {
			b.grant(ruleset, fd)
			_ = unix.Close(fd)
		}
	}
	b.spares.claim(b, ruleset)
}

func (b *Broker) writableThroughout(folder string) bool {
	return b.Policy.Decide(policy.Request{Op: policy.Move, Path: folder}).Allowed
}

func openFolder(dir int, path string, flags int) (int, error) {
	return landlock.OpenPlain(dir, path, flags|unix.O_DIRECTORY, 0)
}

// grant records the folder by inode, which the ruleset keeps from being reused.
func (b *Broker) grant(ruleset, dir int) bool {
	st, err := fstat(dir)
	if err != nil || b.Floor.GrantFolder(ruleset, dir) != nil {
		return false
	}
	b.granted[identify(&st)] = true
	return true
}

// floorSuffices reports whether the floor will allow a change at path, a name of
// the caller's. It need not be proof against races: the floor is. With follows,
// the call follows a symlink at the end.
func (c *call) floorSuffices(dirfd int, path string, follows bool) bool {
	if c.layer.nested() {
		return false
	}
	rest := strings.TrimRight(strings.TrimPrefix(path, "./"), "/")
	full := rest
	if path[0] != '/' {
		n, err := c.readMagic(&c.callers, c.TID, dirfd, c.buf[:])
		if err != nil {
			return false
		}
		full = string(c.buf[:n]) + "/" + rest
	}
	if strings.Contains(full, "/..") || strings.Contains(full, "/./") || strings.Contains(full, "//") {
		return false
	}
	dir := full[:max(strings.LastIndexByte(full, '/'), 0)]
	if follows && full == "/dev/null" {
		return c.Floor.Writes(full)
	}
	if !c.Floor.Writes(dir) && !c.inGrantedFolder(dir) {
		return false
	}
	// The kernel's own part of the path has no symlink. If something is
	// missing, the kernel will find the same.
	if strings.Contains(rest, "/") {
		if _, err := c.pinPlain(unix.AT_FDCWD, dir, true); err != nil && err != unix.ENOENT {
			return false
		}
	}
	if !follows {
		return true
	}
	st, err := place{dir: unix.AT_FDCWD, name: full}.lstat()
	return err == unix.ENOENT || err == nil && kind(&st) != unix.S_IFLNK
}

func (c *call) inGrantedFolder(dir string) bool {
	top := c.Policy.Workspace
	if c.granted == nil || dir == top || !policy.Within(dir, top) {
		return false
	}
	if end := strings.IndexByte(dir[len(top)+1:], '/'); end >= 0 {
		dir = dir[:len(top)+1+end]
	}
	var st unix.Stat_t
	return unix.Lstat(dir, &st) == nil && c.granted[identify(&st)]
}

// linkOf names a descriptor of the caller's, or its folder, relative to /proc.
func (c *call) linkOf(fd int) string {
	if fd == unix.AT_FDCWD {
		return strconv.Itoa(int(c.TID)) + "/cwd"
	}
	return strconv.Itoa(int(c.TID)) + "/fd/" + strconv.Itoa(fd)
}

// placeUnlessFloor is placeOf for a call that may be continued.
func (c *call) placeUnlessFloor(n name, follows bool) (place, error) {
	path, err := c.path(n.addr)
	if err != nil {
		return place{}, err
	}
	if c.floorSuffices(n.dir, path, follows) {
		return place{}, errContinue
	}
	return c.placeAt(n.dir, path)
}
