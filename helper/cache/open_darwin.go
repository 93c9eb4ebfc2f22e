package cache

import (
	"os"

	"golang.org/x/sys/unix"
)

func openWithoutLinks(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW_ANY, 0)
}
