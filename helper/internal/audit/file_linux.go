package audit

import (
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
)

func openNoLinks(path string, flags int, mode uint32) (int, error) {
	return landlock.OpenPlain(unix.AT_FDCWD, path, flags, mode)
}
