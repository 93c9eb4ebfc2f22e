//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// No file gets a setuid or setgid bit. Archives have such files, and a tool that is
// refused gives up, so the call goes ahead without the bits, and the user is told.
// On a directory they lend nothing, and shared trees need them.

const setID = unix.S_ISUID | unix.S_ISGID

// openat is open for a mode that may have those bits.
func (h *fileHandler) openat(n name, flags int, mode uint32) (int, error) {
	return h.openWithoutSetID(flags, mode, false, func(mode uint32) (int, error) { return h.open(n, flags, mode) })
}

// openWithoutSetID calls open, which returns the caller's new descriptor. The call is
// not continued if it has the bits, or if they are inMemory and so could appear.
func (h *fileHandler) openWithoutSetID(flags int, mode uint32, inMemory bool, open func(mode uint32) (int, error)) (int, error) {
	asked := flags&(unix.O_CREAT|tmpFile) != 0 && mode&setID != 0
	if !asked && !inMemory {
		return open(mode)
	}
	h.mustPerform = true
	number, err := open(mode &^ setID)
	if h.mustPerform = false; errors.Is(err, errContinue) {
		return 0, unix.ENOSYS
	} else if err != nil || !asked {
		return number, err
	}
	// The mode has no bearing on a file that was there, as far as its size shows that.
	if fd, err := h.caller.Pin(number); err == nil {
		if f, err := h.paths.describe(fd); err == nil && kind(&f.stat) == unix.S_IFREG && f.stat.Size == 0 {
			h.noteSetID(f.path)
		}
	}
	return number, nil
}

// mknodat is mknod for a mode that may have those bits.
func (h *fileHandler) mknodat(n name, mode uint32) error {
	err := h.mknod(n, mode&^setID)
	if err == nil && mode&setID != 0 {
		if f, err := h.paths.resolve(subject{name: n, flags: unix.AT_SYMLINK_NOFOLLOW}); err == nil {
			h.noteSetID(f.path)
		}
	}
	return err
}

// withoutSetID returns the mode that the file at path gets in place of mode.
func (h *fileHandler) withoutSetID(path string, mode uint32) uint32 {
	if mode&setID != 0 {
		h.noteSetID(path)
	}
	return mode &^ setID
}

func (h *fileHandler) noteSetID(path string) {
	h.notes = append(h.notes, policy.Request{Op: policy.SetMetadata, Path: path, SetID: true})
}
