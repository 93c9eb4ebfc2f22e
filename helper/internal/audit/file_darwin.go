package audit

import "golang.org/x/sys/unix"

func openNoLinks(path string, flags int, mode uint32) (int, error) {
	const noFollowAny = 0x20000000 // O_NOFOLLOW_ANY, since macOS 11
	return unix.Open(path, flags|noFollowAny, mode)
}
