//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"io/fs"
	"math/rand/v2"
	"path"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/policy"
)

// pnpm and uv link a project's files to their stores, so a change to one would reach
// every project. Before it changes, such a file is replaced by a copy. That is a guard:
// a call that is continued meets only the floor, which knows nothing of links.

// maxSurveyed bounds the search for a file's other names.
const maxSurveyed = 50_000

// hardLinks knows which files' other names are the command's business.
type hardLinks struct {
	mu sync.Mutex
	// own has the number of names of each file whose links the run has made.
	own map[version]uint64
	// copies are the files that a copy has replaced.
	copies map[replaced]bool
	// names has the workspace's files with several links. It is filled when it is first needed.
	names map[inode][]string
}

// version tells a file from a later one with its inode number.
type version struct {
	inode
	birth int64
}

type replaced struct {
	inode
	path string
}

func versionOf(f *file) version { return version{identify(&f.stat), birthOf(f.fd)} }

// hasOtherNames reports a regular file that a path other than its own leads to.
func (f *file) hasOtherNames() bool {
	hasOtherName := f.stat.Nlink > 1 || f.unlinked
	return kind(&f.stat) == unix.S_IFREG && !f.nameless() && hasOtherName
}

// linking comes before the command gives a pinned file another name.
func (l *hardLinks) linking(f *file) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id, names := versionOf(f), uint64(f.stat.Nlink) //nolint:unconvert // 32 bits on arm64
	if l.own == nil {
		l.own = map[version]uint64{}
	}
	// The count may be stale, since threads can link at once.
	if known := l.own[id]; names <= max(known, 1) {
		l.own[id] = max(known, names) + 1
	}
}

// unshare comes before a change to f that the policy has allowed. If that would reach
// a name that the command may not write, f becomes a copy. The caller holds pathMu.
func (h *fileHandler) unshare(f *file) (err error) {
	if !f.hasOtherNames() {
		return nil
	}
	l := h.hardLinks
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.name != "" {
		if err := h.repin(f, f.fd, f.name); err != nil || !f.hasOtherNames() {
			return err
		}
	}
	if uint64(f.stat.Nlink) <= l.own[versionOf(f)] || h.staysInWorkspace(f) { //nolint:unconvert // 32 bits on arm64
		return nil
	}
	old := replaced{identify(&f.stat), f.path}
	dir, err := h.caller.Hold(openDir(unix.AT_FDCWD, path.Dir(f.path), unix.O_PATH))
	if err == nil && isAt(f.fd, f.path) {
		err = replaceByCopy(f, dir)
	} else if err == nil && !l.copies[old] { // a descriptor from before the copy means the copy
		err = unix.ENOENT
	}
	if err != nil {
		return h.judge.may(policy.Request{Op: policy.Write, Path: f.path, Linked: true})
	}
	if l.copies == nil {
		l.copies = map[replaced]bool{}
	}
	l.copies[old] = true
	// The command may have put something else there since.
	if err := h.repin(f, dir, path.Base(f.path)); err != nil || kind(&f.stat) == unix.S_IFREG && !f.hasOtherNames() {
		return err
	}
	return h.judge.may(policy.Request{Op: policy.Write, Path: f.path, Linked: true})
}

// repin makes f the file that has the name now.
func (h *fileHandler) repin(f *file, dir int, name string) error {
	fd, err := h.paths.pinPlain(dir, name, false)
	if err != nil {
		return err
	}
	st, err := fstat(fd)
	*f = file{fd: fd, stat: st, path: f.path}
	return err
}

// staysInWorkspace reports whether every name of f is a writable one in the workspace,
// as cargo's are. A change then reaches them all, as outside, and each is recorded for undo.
func (h *fileHandler) staysInWorkspace(f *file) bool {
	l := h.hardLinks
	if l.names == nil {
		l.names = surveyLinks(h.grants.policy.Workspace)
	}
	var others []string
	for _, name := range l.names[identify(&f.stat)] {
		if isAt(f.fd, name) && h.judge.decide(policy.Request{Op: policy.Write, Path: name}).Allowed {
			others = append(others, name)
		}
	}
	if len(others) < int(f.stat.Nlink) {
		return false
	}
	for _, name := range others {
		h.recordWrite(&file{fd: f.fd, stat: f.stat, path: name})
	}
	return true
}

func surveyLinks(top string) map[inode][]string {
	names, seen := map[inode][]string{}, 0
	// A name that is missed only makes its file a copy.
	_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		var st unix.Stat_t
		if seen++; seen > maxSurveyed {
			return fs.SkipAll
		} else if err == nil && entry.Type().IsRegular() && unix.Lstat(name, &st) == nil && st.Nlink > 1 {
			names[identify(&st)] = append(names[identify(&st)], name)
		}
		return nil
	})
	return names
}

// replaceByCopy puts a file with the same content, owner, mode, times and attributes in the place of f.
func replaceByCopy(f *file, dir int) error {
	from, err := unix.Open(linkTo(f.fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(from)
	temp := ".sbx-copy-" + strconv.FormatUint(rand.Uint64(), 16)
	to, err := unix.Openat(dir, temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	st := &f.stat
	err = cmp.Or(nofollow.Copy(to, from, st.Size), unix.Fchown(to, int(st.Uid), int(st.Gid)), unix.Fchmod(to, st.Mode&0o777),
		unix.UtimesNanoAt(to, "", []unix.Timespec{st.Atim, st.Mtim}, unix.AT_EMPTY_PATH), unix.Close(to))
	if err == nil {
		err = unix.Renameat(dir, temp, dir, path.Base(f.path))
	}
	if err != nil {
		_ = unix.Unlinkat(dir, temp, 0) // the first error is the one to report
	}
	return err
}

// unshareToWrite is unshare before an open or a truncation, which hold no lock.
func (h *fileHandler) unshareToWrite(f *file) error {
	if !f.hasOtherNames() {
		return nil
	}
	defer h.pathMu.rlock()()
	return h.unshare(f)
}
