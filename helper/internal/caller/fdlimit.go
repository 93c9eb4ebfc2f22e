//go:build linux && (amd64 || arm64)

package caller

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

// descriptorCeiling is the first number that the broker leaves unused. The
// helper needs the rest to find the command's processes when it has to end them.
func descriptorCeiling() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail
	return int(limit.Cur - min(limit.Cur/4, 32))
}

// CheckFDLimit gives EMFILE unless the caller has n descriptors to spare. The kernel
// finds that out before it makes or truncates a file, and AddFD only afterwards.
// If another thread takes the last number in between, open fails with EMFILE
// although the file has been made or truncated.
func (t *Thread) CheckFDLimit(n int) error {
	var limit unix.Rlimit
	if unix.Prlimit(int(t.TID), unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return nil
	}
	// Numbers are handed out from below, so the first look nearly always settles it.
	free := int(limit.Cur)
	unused := func(number int) bool {
		var st unix.Stat_t
		return unix.Fstatat(t.Proc.Dir, t.LinkOf(number), &st, unix.AT_SYMLINK_NOFOLLOW) != nil
	}
	for found := 1; found <= min(n, free) && unused(free-found); found++ {
		if found == n {
			return nil
		}
	}
	fds := strconv.Itoa(int(t.TID)) + "/fd"
	dir, err := t.Hold(unix.Openat(t.Proc.Dir, fds, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0))
	if err != nil {
		return nil //nolint:nilerr // AddFD has the last word
	}
	numbers, _ := proc.ListDir(dir) // the same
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
