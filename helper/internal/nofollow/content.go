//go:build linux && (amd64 || arm64)

package nofollow

import (
	"bytes"
	"io"

	"golang.org/x/sys/unix"
)

const (
	chunk = 128 << 10
	// minHole is the size up to which looking for holes costs more than it can save.
	minHole = 4096
)

// Copy gives the empty file to the first size bytes of from, and its extended
// attributes. It clones where the file system can, and keeps holes. It may change the mode of to.
func Copy(to, from int, size int64) error {
	if attributes := openAttributes(from); attributes != "" || openAttributes(to) != "" { // to may have inherited an ACL
		_ = unix.Fchmod(to, 0o600) // the umask may have taken the right to set them
		SetAttributes(to, attributes)
	}
	if size <= minHole {
		return copyRange(to, from, 0, size)
	}
	for at := int64(0); at < size; {
		start, err := unix.Seek(from, at, unix.SEEK_DATA)
		if err == unix.ENXIO { // only a hole is left: see lseek(2)
			break
		} else if err != nil {
			return err
		}
		if at, err = unix.Seek(from, start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := copyRange(to, from, start, min(at, size)); err != nil {
			return err
		}
	}
	return unix.Ftruncate(to, size)
}

func copyRange(to, from int, at, end int64) error {
	// The kernel tries a clone first: see copy_file_range(2).
	for in, out := at, at; at < end; at = in {
		if n, err := unix.CopyFileRange(from, &in, to, &out, int(end-at), 0); err != nil || n == 0 {
			break // it does not cross file systems; any other fault recurs below
		}
	}
	for buf := make([]byte, max(0, min(chunk, end-at))); at < end; {
		n, err := unix.Pread(from, buf[:min(int64(len(buf)), end-at)], at)
		if err != nil {
			return err
		} else if n == 0 {
			return io.ErrUnexpectedEOF
		}
		if n, err = unix.Pwrite(to, buf[:n], at); err != nil {
			return err
		}
		at += int64(n)
	}
	return nil
}

// Equal reports whether two open files of the given size have the same bytes
// and extended attributes. One that cannot be read equals none.
func Equal(a, b int, size int64) bool {
	bufA, bufB := make([]byte, min(chunk, size)), make([]byte, min(chunk, size))
	for at := int64(0); at < size; at += chunk {
		n := int(min(chunk, size-at))
		readA, _ := unix.Pread(a, bufA[:n], at)
		readB, _ := unix.Pread(b, bufB[:n], at)
		if readA != n || readB != n || !bytes.Equal(bufA[:n], bufB[:n]) {
			return false
		}
	}
	return openAttributes(a) == openAttributes(b)
}
