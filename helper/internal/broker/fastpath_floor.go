//go:build linux && (amd64 || arm64)

package broker

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// Handing the caller a descriptor costs several times as much as continuing its
// call. The floor cannot grant the workspace, but it can grant the directories at
// its top that hold nothing protected, and most writes go there.

// maxGrantedDirs bounds what those grants add to start-up.
const maxGrantedDirs = 64

// grants are the directories that the broker has added to the floor.
type grants struct {
	policy *policy.Resolved
	floor  *landlock.Plan
	// granted has them by inode, which the ruleset keeps from being reused. It is
	// nil if this run can have none, and does not change once the command runs.
	granted map[inode]bool
	// pregranted are those that wait in the cache. pathMu guards the list.
	pregranted []pregrantedDir
}

// addTo adds them to a ruleset that is not in force yet. A directory that is
// left out is only slower.
func (g *grants) addTo(ruleset int) {
	r := g.policy
	// Grants follow a directory wherever it is moved, and a glob could match there.
	unsound := r.Policy.Name() != policy.WorkspaceWrite || r.GlobBeneath("/") || g.floor.TrapReads
	if unsound || g.floor.Writes(r.Workspace) {
		return
	}
	g.granted = map[inode]bool{}
	for _, dir := range r.TopDirs[:min(len(r.TopDirs), maxGrantedDirs)] {
		if !g.writableThroughout(dir) {
			continue
		}
		if fd, err := openDir(unix.AT_FDCWD, dir, unix.O_PATH); err == nil {
			g.grant(ruleset, fd)
			_ = unix.Close(fd)
		}
	}
	g.pregrant(ruleset)
}

func (g *grants) writableThroughout(dir string) bool {
	return g.policy.Decide(policy.Request{Op: policy.Move, Path: dir}).Allowed
}

func (g *grants) grant(ruleset, dir int) bool {
	st, err := fstat(dir)
	if err != nil || g.floor.GrantDir(ruleset, dir) != nil {
		return false
	}
	g.granted[identify(&st)] = true
	return true
}

// floorSuffices reports whether the floor will allow a change at path, a name of
// the caller's. It need not be proof against races: the floor is. With follows,
// the call follows a symlink at the end.
func (h *fileHandler) floorSuffices(dirfd int, path string, follows bool) bool {
	if h.judge.layer.nested() {
		return false
	}
	rest := strings.TrimRight(strings.TrimPrefix(path, "./"), "/")
	full := rest
	if path[0] != '/' {
		n, err := h.paths.readMagic(&h.paths.callerLink, h.caller.TID, dirfd, h.paths.buf[:])
		if err != nil {
			return false
		}
		full = string(h.paths.buf[:n]) + "/" + rest
	}
	if strings.Contains(full, "/..") || strings.Contains(full, "/./") || strings.Contains(full, "//") {
		return false
	}
	dir := full[:max(strings.LastIndexByte(full, '/'), 0)]
	if follows && full == "/dev/null" {
		return h.floor.Writes(full)
	}
	if h.journal.Wants(full) {
		return false // it has to hear of the change first, on a pinned directory
	}
	if !h.floor.Writes(dir) && !h.grants.allow(full) {
		return false
	}
	// The kernel's own part of the path has no symlink. If something is
	// missing, the kernel will find the same.
	if strings.Contains(rest, "/") {
		if _, err := h.paths.pinPlain(unix.AT_FDCWD, dir, true); err != nil && err != unix.ENOENT {
			return false
		}
	}
	if !follows {
		return true
	}
	st, err := place{dir: unix.AT_FDCWD, name: full}.lstat()
	hasOtherNames := kind(&st) == unix.S_IFREG && st.Nlink > 1
	isPlainEntry := err == nil && kind(&st) != unix.S_IFLNK && !hasOtherNames
	return err == unix.ENOENT || isPlainEntry
}

// floorWrites reports whether writing the file at a real path can be left to the floor.
func (h *fileHandler) floorWrites(path string) bool {
	return h.floor.Writes(path) || h.grants.allow(path)
}

// allow reports whether a change at path can be left to a granted directory. One
// may hold settings, which the floor knows nothing of and the policy guards by name.
func (g *grants) allow(path string) bool {
	return g.covers(path[:max(strings.LastIndexByte(path, '/'), 0)]) && g.policy.SettingsOwner(path) == ""
}

// covers reports whether dir is a granted directory, or lies in one.
func (g *grants) covers(dir string) bool {
	top := g.policy.Workspace
	if g.granted == nil || dir == top || !policy.Within(dir, top) {
		return false
	}
	if end := strings.IndexByte(dir[len(top)+1:], '/'); end >= 0 {
		dir = dir[:len(top)+1+end]
	}
	var st unix.Stat_t
	return unix.Lstat(dir, &st) == nil && g.granted[identify(&st)]
}

// placeUnlessFloor is placeOf for a call that may be continued.
func (h *fileHandler) placeUnlessFloor(n name, follows bool) (place, error) {
	path, err := h.caller.ReadPath(n.addr)
	if err != nil {
		return place{}, err
	}
	if h.floorSuffices(n.dir, path, follows) {
		return place{}, errContinue
	}
	return h.paths.placeAt(n.dir, path)
}

// placeToRemove is placeUnlessFloor for a removal. The broker carries out those
// that the journal records, and they come in long runs, so after one it does not ask the floor.
func (h *fileHandler) placeToRemove(n name) (place, error) {
	if h.removalWasRecorded {
		return h.paths.placeOf(n)
	}
	return h.placeUnlessFloor(n, false)
}
