//go:build linux && (amd64 || arm64)

package broker

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// A call that the broker denies may have been bound to fail anyway, and programs act on
// the errno: mkdir -p goes on after EEXIST, and mv copies after EXDEV. These functions
// find the errno that the kernel would have come to first. None of them allows anything.

// asKernelWould returns errno, unless the directory cannot even be searched.
func asKernelWould(p place, errno error) error {
	if _, err := (place{dir: p.dir, name: "."}).lstat(); err != nil {
		return err
	}
	return errno
}

// failedRename returns the error that the kernel finds before it would come to last.
// See ERRORS in rename(2).
func failedRename(from, to *end, flags uint, last error) error {
	for _, e := range []*end{from, to} {
		if _, err := (place{dir: e.dir, name: "."}).lstat(); err != nil {
			return err
		}
	}
	exchange, moves := flags&unix.RENAME_EXCHANGE != 0, from.path != to.path
	intoItself, ontoAncestor := moves && policy.Within(to.path, from.path), moves && policy.Within(from.path, to.path)
	mayBeNew := to.found == unix.ENOENT && !exchange && !policy.Within(to.path, "/proc")
	// A trailing slash asks for a directory: at the target, of the file that ends up
	// there, or in an exchange of the one that is there now.
	sourceMustBeDir := from.slashes != "" || (to.slashes != "" && !exchange)
	targetMustBeDir := to.slashes != "" && exchange
	switch {
	case mountID(from.dir) != mountID(to.dir):
		return unix.EXDEV
	case from.found != nil:
		return from.found
	case to.found != nil && !mayBeNew:
		return to.found
	case to.found == nil && flags&unix.RENAME_NOREPLACE != 0:
		return unix.EEXIST
	case intoItself, ontoAncestor && exchange:
		return unix.EINVAL
	case ontoAncestor:
		return unix.ENOTEMPTY
	case sourceMustBeDir && kind(&from.stat) != unix.S_IFDIR, targetMustBeDir && kind(&to.stat) != unix.S_IFDIR:
		return unix.ENOTDIR
	case !moves:
		return nil
	}
	return last
}

func mountID(fd int) uint64 {
	var st unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &st) // only the choice of errno depends on it
	return st.Mnt_id
}

// badXattr chooses the error of a call with a bad name or value, whose file may
// be missing too. Kernels differ in which they look at first, so this one is asked.
func (h *fileHandler) badXattr(s subject, bad error) error {
	var noName [1]byte
	_, _, first := unix.Syscall6(uintptr(h.caller.Nr), ^uintptr(0), uintptr(unsafe.Pointer(&noName)), 0, 0, 0, 0)
	if _, err := h.paths.resolve(s); err != nil && first != unix.ERANGE {
		return err
	}
	return bad
}
