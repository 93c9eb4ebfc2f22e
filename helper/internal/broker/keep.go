//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// Docker refuses pidfd_getfd, and a socket cannot be reopened through /proc. The
// broker then makes every socket, and keeps a copy until it has connected or
// listens. It cannot keep one longer: the command's close would have no effect.

type keptSocket struct {
	fd int
	// link is where the command last had it, relative to /proc.
	link string
}

type keptSockets struct {
	mu      sync.Mutex
	byInode map[inode]keptSocket
	limit   int
}

// keep copies a socket that the caller has been given as number.
func (c *call) keep(fd, number int) {
	st, err := fstat(fd)
	if !c.Kernel.NoBorrowing || err != nil {
		return
	}
	k := &c.kept
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.byInode) >= max(k.limit, pruneAt) {
		c.pruneKept()
	}
	if k.byInode == nil {
		k.byInode = map[inode]keptSocket{}
	}
	// Without a copy, the socket's later calls are refused.
	if copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		k.byInode[identify(&st)] = keptSocket{copied, c.linkOf(number)}
	}
}

// borrowKept is borrow for a socket. One that is no longer kept gives EISCONN.
func (c *call) borrowKept(number int) (int, error) {
	var st unix.Stat_t
	if number < 0 || unix.Fstatat(c.procDir, c.linkOf(number), &st, 0) != nil {
		return -1, unix.EBADF
	} else if kind(&st) != unix.S_IFSOCK {
		return -1, unix.ENOTSOCK
	}
	c.kept.mu.Lock()
	defer c.kept.mu.Unlock()
	kept, ok := c.kept.byInode[identify(&st)]
	if !ok {
		return -1, unix.EISCONN
	}
	return c.hold(unix.FcntlInt(uintptr(kept.fd), unix.F_DUPFD_CLOEXEC, 0))
}

// settle lets go of a socket once connect or listen has returned result.
func (c *call) settle(s socket, result error) error {
	if !c.Kernel.NoBorrowing || s.kind == unix.SOCK_DGRAM || result != nil && result != unix.EINPROGRESS {
		return result
	}
	st, _ := fstat(s.fd)
	c.kept.mu.Lock()
	defer c.kept.mu.Unlock()
	if kept, ok := c.kept.byInode[identify(&st)]; ok {
		_ = unix.Close(kept.fd)
		delete(c.kept.byInode, identify(&st))
	}
	return result
}

// freeKept lets go of the sockets that the command has closed, and so of their addresses.
func (c *call) freeKept() {
	c.kept.mu.Lock()
	defer c.kept.mu.Unlock()
	c.pruneKept()
}

func (c *call) pruneKept() {
	var open map[inode]string
	for id, kept := range c.kept.byInode {
		var st unix.Stat_t
		if unix.Fstatat(c.procDir, kept.link, &st, 0) == nil && identify(&st) == id {
			continue
		}
		if open == nil {
			open = c.openSockets()
		}
		if kept.link = open[id]; kept.link != "" {
			c.kept.byInode[id] = kept
		} else {
			_ = unix.Close(kept.fd)
			delete(c.kept.byInode, id)
		}
	}
	c.kept.limit = 2 * len(c.kept.byInode)
}

// openSockets says where the command has each of its sockets.
func (c *call) openSockets() map[inode]string {
	open := map[inode]string{}
	for _, pid := range c.Tree.Members() {
		path := strconv.Itoa(pid) + "/fd"
		dir, err := unix.Openat(c.procDir, path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		numbers, _ := list(dir) // the process may have exited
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
