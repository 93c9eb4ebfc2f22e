//go:build unix

package helper

import (
	"os"

	"golang.org/x/sys/unix"
)

// replaceStream makes the descriptor fd a copy of target, and returns what it was.
func replaceStream(fd int, target *os.File) (former *os.File, putBack func(), _ error) {
	saved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, nil, err
	}
	former = os.NewFile(uintptr(saved), "stream")
	return former, func() {
		_ = unix.Dup2(saved, fd) // both are open
		_ = former.Close()
	}, unix.Dup2(int(target.Fd()), fd)
}
