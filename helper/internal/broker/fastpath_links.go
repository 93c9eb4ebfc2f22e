//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// A program that writes many files asks nearly the same thing each time, and
// every system call that a worker spares is a twentieth of the round trip. Without
// the pinned links, unpacking or removing 3,000 files takes 4 to 5% more CPU time.

// magicLink reads one of /proc's links to a descriptor or a working directory. If
// it is asked for the same one again, it pins the link, which saves looking it
// up. A pinned link stays with its thread, and tells where it leads now.
type magicLink struct {
	tid    uint32
	number int
	// pinned is 0 until the link is pinned: the standard streams have the low numbers.
	pinned int
}

// readMagic reads the link to a descriptor of tid, or of the broker if that is 0.
func (r *resolver) readMagic(link *magicLink, tid uint32, number int, buf []byte) (int, error) {
	again := link.tid == tid && link.number == number
	if again && link.pinned != 0 {
		if n, err := unix.Readlinkat(link.pinned, "", buf); err == nil {
			return n, nil
		}
	}
	link.forget()
	link.tid, link.number = tid, number
	dir, name := r.caller.Proc.OwnFDs, strconv.Itoa(number)
	if tid != 0 {
		dir, name = r.caller.Proc.Dir, r.caller.LinkOf(number)
	}
	if again && r.load.busy() {
		if fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			if link.pinned = fd; fd >= r.caller.Proc.Ceiling/2 {
				link.forget()
			}
		}
	}
	return unix.Readlinkat(dir, name, buf)
}

func (link *magicLink) forget() {
	if link.pinned != 0 {
		_ = unix.Close(link.pinned)
	}
	*link = magicLink{}
}
