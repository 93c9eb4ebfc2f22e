package audit

import "golang.org/x/sys/unix"

func openNoLinks(path string, flags int, mode uint32) (int, error) {
	return unix.Open(path, flags|unix.O_NOFOLLOW_ANY, mode)
}
