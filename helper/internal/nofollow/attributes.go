//go:build linux && (amd64 || arm64)

package nofollow

import (
	"encoding/hex"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Attributes are a file's extended attributes, in a form that can be compared
// and is stored: each name, a NUL, the value in hexadecimal and a NUL, sorted.
// Those in the security namespace are left out, since they depend on where the
// file lies, or lend privileges.
type Attributes string

// AttributesAt returns those of a name in a directory, or with an empty name of dir itself.
func AttributesAt(dir int, name string) Attributes {
	// The calls that take a descriptor refuse an O_PATH one, and those that take a directory are too new.
	path, list, get := Link(dir)+"/"+name, unix.Llistxattr, unix.Lgetxattr
	if name == "" {
		path, list, get = Link(dir), unix.Listxattr, unix.Getxattr
	} else if name[0] == '/' {
		path = name
	}
	size, err := list(path, nil)
	if err != nil || size == 0 {
		return ""
	}
	const maxSize = 64 << 10 // of the list and of each value: see xattr(7)
	buf, all := make([]byte, maxSize), ""
	size, _ = list(path, buf)
	for _, name := range slices.Sorted(strings.SplitSeq(string(buf[:max(size, 0)]), "\x00")) {
		if name == "" || strings.HasPrefix(name, "security.") {
			continue
		} else if n, err := get(path, name, buf); err == nil {
			all += name + "\x00" + hex.EncodeToString(buf[:n]) + "\x00"
		}
	}
	return Attributes(all)
}

// openAttributes spares an open file that has none the way through /proc.
func openAttributes(fd int) Attributes {
	if size, err := unix.Flistxattr(fd, nil); err != nil || size == 0 {
		return ""
	}
	return AttributesAt(fd, "")
}

// SetAttributes gives a file these and no others, as far as it can: another file
// system may have none, and only root may set some. An ACL changes the mode: see acl(5).
func SetAttributes(fd int, attributes Attributes) {
	for name := range AttributesAt(fd, "").all {
		_ = unix.Removexattr(Link(fd), name)
	}
	for name, value := range attributes.all {
		_ = unix.Setxattr(Link(fd), name, value, 0)
	}
}

// all yields the last first: an ACL, in the system namespace, can take the right to set those of user.
func (a Attributes) all(yield func(name string, value []byte) bool) {
	fields := strings.Split(string(a), "\x00")
	for i := len(fields) - 3; i >= 0; i -= 2 {
		if value, err := hex.DecodeString(fields[i+1]); err == nil && !yield(fields[i], value) {
			return
		}
	}
}
