//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// namedDescriptors returns the inherited descriptors that the job's arguments name, as
// a shell's <(...) does. The command gets them as it gets the standard streams.
func namedDescriptors(j Job) (fds []int, _ error) {
	if j.standsBy {
		return nil, nil // its arguments come from a client, and its descriptors from the host
	}
	for _, arg := range j.Argv {
		fd := descriptorIn(arg)
		if fd <= 2 || slices.Contains(fds, fd) {
			continue
		}
		// Whatever sbx has opened, or taken for a channel, is closed on exec.
		var st unix.Stat_t
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 || unix.Fstat(fd, &st) != nil {
			continue
		}
		// A directory leads to more than was named, and a socket or a device to whatever is behind it.
		if kind := st.Mode & unix.S_IFMT; kind != unix.S_IFIFO && kind != unix.S_IFREG {
			return nil, fmt.Errorf("cannot pass %s, which is not a pipe or a regular file: name its path, or give it as a standard stream", arg)
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

// descriptorIn returns N for /dev/fd/N or /proc/self/fd/N, also as the value in
// --file=PATH, -fPATH or @PATH, or else -1. Shell text names none: whoever writes it
// need not be the one who opened the descriptors.
func descriptorIn(arg string) int {
	const inOption = "-_.=@:,0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for _, dir := range [...]string{"/dev/fd/", "/proc/self/fd/"} {
		if option, number, ok := strings.Cut(arg, dir); ok && strings.Trim(option, inOption) == "" {
			isValue := option == "" || option[0] == '-' || strings.ContainsAny(option[len(option)-1:], "=@:")
			if fd, err := strconv.ParseUint(number, 10, 31); err == nil && isValue {
				return int(fd)
			}
		}
	}
	return -1
}

// keepOpen lets descriptors outlast the exec, after all were set to be closed.
func keepOpen(fds []int) {
	for _, fd := range fds {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0) // it is open
	}
}
