//go:build amd64 || arm64

package cache

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
)

func openWithoutLinks(name string) (*os.File, error) {
	fd, err := landlock.OpenPlain(unix.AT_FDCWD, name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
