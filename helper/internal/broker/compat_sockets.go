//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

// Docker refuses pidfd_getfd(2), and a socket cannot be reopened through /proc. The
// broker then makes every socket, and keeps a copy until it has connected or
// listens. It cannot keep one longer: the command's close would have no effect.
//
// A UDP socket can connect again, so its copy stays. While there is a copy, closing
// the socket does not take it out of an epoll set (epoll(7)), and frees its port only
// at the command's next bind. Two more things need pidfd_getfd, and so are missing:
// --allow-localhost opens TCP but not UDP, whose sends could not be watched, and a
// program that would confine itself is told that there is no Landlock.

type socketCopy struct {
	fd int
	// link is where the command last had it, relative to /proc.
	link string
}

type socketCopies struct {
	mu      sync.Mutex
	byInode map[inode]socketCopy
	limit   int
}

// keepCopy copies a socket that the caller has been given as number.
func (h *socketHandler) keepCopy(fd, number int) {
	st, err := fstat(fd)
	if !h.kernel.NoPidfdGetfd || err != nil {
		return
	}
	k := h.copies
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.byInode) >= max(k.limit, pruneAt) {
		h.pruneCopies()
	}
	if k.byInode == nil {
		k.byInode = map[inode]socketCopy{}
	}
	// Without a copy, the socket's later calls are refused.
	if copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		k.byInode[identify(&st)] = socketCopy{copied, h.caller.LinkOf(number)}
	}
}

// dupCopy is DupFD for a socket. One that has no copy any more gives EISCONN.
func (h *socketHandler) dupCopy(number int) (int, error) {
	var st unix.Stat_t
	if number < 0 || unix.Fstatat(h.caller.Proc.Dir, h.caller.LinkOf(number), &st, 0) != nil {
		return -1, unix.EBADF
	} else if kind(&st) != unix.S_IFSOCK {
		return -1, unix.ENOTSOCK
	}
	h.copies.mu.Lock()
	defer h.copies.mu.Unlock()
	saved, ok := h.copies.byInode[identify(&st)]
	if !ok {
		return -1, unix.EISCONN
	}
	return h.caller.Hold(unix.FcntlInt(uintptr(saved.fd), unix.F_DUPFD_CLOEXEC, 0))
}

// settle lets go of a socket once connect or listen has returned result.
func (h *socketHandler) settle(s socket, result error) error {
	if !h.kernel.NoPidfdGetfd || s.kind == unix.SOCK_DGRAM || !tookEffect(result) {
		return result
	}
	st, _ := fstat(s.fd)
	h.copies.mu.Lock()
	defer h.copies.mu.Unlock()
	if saved, ok := h.copies.byInode[identify(&st)]; ok {
		_ = unix.Close(saved.fd)
		delete(h.copies.byInode, identify(&st))
	}
	return result
}

// freeCopies lets go of the sockets that the command has closed, and so of their addresses.
func (h *socketHandler) freeCopies() {
	h.copies.mu.Lock()
	defer h.copies.mu.Unlock()
	h.pruneCopies()
}

func (h *socketHandler) pruneCopies() {
	var open map[inode]string
	for id, saved := range h.copies.byInode {
		var st unix.Stat_t
		if unix.Fstatat(h.caller.Proc.Dir, saved.link, &st, 0) == nil && identify(&st) == id {
			continue
		}
		if open == nil {
			open = h.openSockets()
		}
		if saved.link = open[id]; saved.link != "" {
			h.copies.byInode[id] = saved
		} else {
			_ = unix.Close(saved.fd)
			delete(h.copies.byInode, id)
		}
	}
	h.copies.limit = 2 * len(h.copies.byInode)
}

// openSockets says where the command has each of its sockets.
func (h *socketHandler) openSockets() map[inode]string {
	open := map[inode]string{}
	for _, pid := range h.tree.Members() {
		path := strconv.Itoa(pid) + "/fd"
		dir, err := unix.Openat(h.caller.Proc.Dir, path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		numbers, _ := proc.ListDir(dir) // the process may have exited
		for _, number := range numbers {
			var st unix.Stat_t
			if unix.Fstatat(dir, number, &st, 0) == nil && kind(&st) == unix.S_IFSOCK {
				open[identify(&st)] = path + "/" + number
			}
		}
		_ = unix.Close(dir)
	}
	return open
}
