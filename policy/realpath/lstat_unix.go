//go:build linux || darwin

package realpath

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// Lstat is os.Lstat without its allocations, which every start would pay a hundred times.
func Lstat(p string) Info {
	var st unix.Stat_t
	err := unix.Lstat(p, &st)
	for err == unix.EINTR {
		err = unix.Lstat(p, &st)
	}
	if err != nil {
		return Info{Err: err}
	}
	mode := fs.FileMode(st.Mode) & fs.ModePerm
	if st.Mode&unix.S_ISVTX != 0 {
		mode |= fs.ModeSticky
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	case unix.S_IFCHR:
		mode |= fs.ModeDevice | fs.ModeCharDevice
	case unix.S_IFBLK:
		mode |= fs.ModeDevice
	case unix.S_IFIFO:
		mode |= fs.ModeNamedPipe
	default:
		mode |= fs.ModeSocket
	}
	return Info{Mode: mode, Modified: st.Mtim.Nano(), Size: st.Size}
}
