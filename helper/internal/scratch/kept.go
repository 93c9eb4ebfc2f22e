//go:build linux || darwin

package scratch

import (
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// MakeKept makes a workspace's own temp directory if it is missing, and returns IsKept.
func MakeKept(dir string) bool {
	if IsKept(dir) {
		return true
	}
	// Either may be there, or another run may be quicker.
	if _ = os.Mkdir(path.Dir(dir), 0o700); isPrivate(path.Dir(dir)) {
		_ = os.Mkdir(dir, 0o700)
	}
	return IsKept(dir)
}

// IsKept reports whether a workspace's own temp directory is there and safe to use.
// Its name is known, so another user could have made the directory above it first.
func IsKept(dir string) bool { return isPrivate(path.Dir(dir)) && isPrivate(dir) }

func isPrivate(dir string) bool {
	var st unix.Stat_t
	isOwnDir := unix.Lstat(dir, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR && int(st.Uid) == os.Geteuid()
	return isOwnDir && st.Mode&0o777 == 0o700
}
