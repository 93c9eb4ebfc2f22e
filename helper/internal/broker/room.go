//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// descriptorCeiling is the first number that the broker leaves unused. The
// helper needs the rest to find the command's processes when it has to end them.
func descriptorCeiling() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail
	return int(limit.Cur - min(limit.Cur/4, 32))
}

// needRoom gives EMFILE unless the caller has n descriptors to spare. The kernel
// finds that out before it makes or truncates a file, and give only afterwards.
func (c *call) needRoom(n int) error {
	var limit unix.Rlimit
	if unix.Prlimit(int(c.TID), unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return nil
	}
	// Numbers are handed out from below, so the first look nearly always settles it.
	free := int(limit.Cur)
	var st unix.Stat_t
	for spare := 1; spare <= min(n, free) && unix.Fstatat(c.procDir, c.linkOf(free-spare), &st, unix.AT_SYMLINK_NOFOLLOW) != nil; spare++ {
		if spare == n {
			return nil
		}
	}
	dir, err := c.hold(openFolder(c.procDir, strconv.Itoa(int(c.TID))+"/fd", unix.O_RDONLY))
	if err != nil {
		return nil //nolint:nilerr // give has the last word
	}
	numbers, _ := list(dir) // the same
	for _, name := range numbers {
		if number, _ := strconv.Atoi(name); number < int(limit.Cur) {
			free--
		}
	}
	if free < n {
		return unix.EMFILE
	}
	return nil
}
