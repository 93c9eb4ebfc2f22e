//go:build linux && (amd64 || arm64)

package journal

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// State is what is noted about a file of any type. The zero value means that there is none.
type State struct {
	// Mode has the type and the permissions, as in inode(7).
	Mode, UID, GID uint32
	Size           int64
	Atime, Mtime   unix.Timespec
	Ino, Links     uint64
	// Target is a symlink's text.
	Target string
	// Attributes are a directory's. Those of a regular file go with its content.
	Attributes nofollow.Attributes
	// space is what the file takes on disk. It is not stored.
	space int64
}

// Exists reports whether there is a file.
func (s State) Exists() bool { return s.Mode != 0 }

// Type is the S_IFMT part of the mode.
func (s State) Type() uint32 { return s.Mode & unix.S_IFMT }

// IsDir reports whether it is a directory.
func (s State) IsDir() bool { return s.Type() == unix.S_IFDIR }

// IsRegular reports whether it is a regular file.
func (s State) IsRegular() bool { return s.Type() == unix.S_IFREG }

// Matches reports whether two states are alike, short of reading a file. The
// inode is left out, since undo puts back a copy, and so are the size and times
// of a directory, which follow from its entries.
func (s State) Matches(o State) bool {
	sameAccess := s.Mode == o.Mode && s.UID == o.UID && s.GID == o.GID && s.Attributes == o.Attributes
	sameContent := s.Size == o.Size && s.Mtime == o.Mtime && s.Target == o.Target
	return sameAccess && (s.IsDir() || sameContent)
}

// StatAt returns the state of a name in a directory, or of dir itself if the name is empty.
func StatAt(dir int, name string) (State, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH); err == unix.ENOENT {
		return State{}, nil
	} else if err != nil {
		return State{}, err
	}
	const blockSize = 512 // the unit of st_blocks: see stat(3type)
	s := State{
		Mode: st.Mode, UID: st.Uid, GID: st.Gid, Size: st.Size, Atime: st.Atim, Mtime: st.Mtim,
		Ino: st.Ino, Links: uint64(st.Nlink), space: st.Blocks * blockSize, //nolint:unconvert // 32 bits on arm64
	}
	if s.IsDir() {
		s.Attributes = nofollow.AttributesAt(dir, name)
	} else if s.Type() == unix.S_IFLNK {
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, buf)
		if err != nil {
			return State{}, err
		}
		s.Target = string(buf[:n])
	}
	return s, nil
}

// Stat returns the state at an absolute path. Nothing lies beyond a symlink.
func Stat(c *nofollow.Cursor, path string) (State, error) {
	dir, name, err := c.Parent(path)
	if nofollow.Missing(err) {
		return State{}, nil
	} else if err != nil {
		return State{}, err
	}
	return StatAt(dir, name)
}

// Relative shortens a path in the workspace.
func Relative(path, workspace string) string {
	if path == workspace {
		return "."
	}
	return strings.TrimPrefix(path, workspace+"/")
}
