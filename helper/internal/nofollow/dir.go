//go:build linux && (amd64 || arm64)

package nofollow

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
)

// Cursor opens directories by absolute path. It holds on to the last one, since
// paths come in runs that share a parent. The zero value is ready for use.
type Cursor struct {
	path string
	fd   int
	err  error
}

// Dir returns an O_PATH descriptor that is valid until the cursor's next use.
func (c *Cursor) Dir(dir string) (int, error) {
	if dir != c.path {
		c.Reset()
		c.path = dir
		c.fd, c.err = OpenDir(unix.AT_FDCWD, dir)
	}
	return c.fd, c.err
}

// Parent is Dir for the directory that holds a path, and returns the name in it too.
func (c *Cursor) Parent(of string) (dir int, name string, err error) {
	dir, err = c.Dir(Dir(of))
	return dir, path.Base(of), err
}

// Reset closes what the cursor holds. It is due after a directory has come or gone.
func (c *Cursor) Reset() {
	if c.path != "" && c.err == nil {
		_ = unix.Close(c.fd)
	}
	*c = Cursor{}
}

// Dir is path.Dir for a path that is absolute and clean.
func Dir(of string) string { return of[:max(strings.LastIndexByte(of, '/'), 1)] }

// Join is path.Join for a clean directory and a single name.
func Join(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// OpenDir pins a directory by a path of any length.
func OpenDir(from int, dir string) (int, error) {
	if len(dir) < unix.PathMax {
		return landlock.OpenPlain(from, dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	}
	cut := strings.LastIndexByte(dir[:unix.PathMax], '/')
	if cut <= 0 {
		return -1, unix.ENAMETOOLONG
	}
	head, err := OpenDir(from, dir[:cut])
	if err != nil {
		return -1, err
	}
	defer unix.Close(head)
	return OpenDir(head, dir[cut+1:])
}

// Missing reports whether err means that no file lies at a path, short of following a symlink.
func Missing(err error) bool { return err == unix.ENOENT || err == unix.ENOTDIR || err == unix.ELOOP }

// Pin returns an O_PATH descriptor of whatever has the name. An empty one means dir itself.
func Pin(dir int, name string) (int, error) {
	if name == "" {
		return unix.FcntlInt(uintptr(dir), unix.F_DUPFD_CLOEXEC, 0)
	}
	return unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// Link is a path that leads to the very file that fd refers to: see proc_pid_fd(5).
func Link(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Open opens a file for reading, and leaves its access time alone if it may. An
// empty name means dir itself. A FIFO or a lease does not keep it waiting.
func Open(dir int, name string) (int, error) {
	flags := unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	if name == "" {
		name = Link(dir)
	} else {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat(dir, name, flags|unix.O_NOATIME, 0)
	if err == unix.EPERM { // O_NOATIME is for the owner: see open(2)
		return unix.Openat(dir, name, flags, 0)
	}
	return fd, err
}

// Walk calls visit with each entry of the directory name, in no order, until it
// fails. It holds a few kilobytes of names at a time.
func Walk(parent int, name string, visit func(dir int, name string) error) error {
	dir, err := Open(parent, name)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	buf := make([]byte, 4096)
	for {
		n, err := unix.Getdents(dir, buf)
		if n <= 0 {
			return err
		}
		_, _, names := unix.ParseDirent(buf[:n], -1, nil)
		for _, name := range names {
			if err := visit(dir, name); err != nil {
				return err
			}
		}
	}
}

// List returns the sorted names in the directory name.
func List(parent int, name string) (names []string, err error) {
	err = Walk(parent, name, func(_ int, name string) error {
		names = append(names, name)
		return nil
	})
	slices.Sort(names)
	return names, err
}
