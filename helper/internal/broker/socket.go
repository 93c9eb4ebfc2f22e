//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The floor cannot judge an address, and another thread can swap the descriptor
// for one of another family. So the broker binds and connects every socket itself.

// address is a struct sockaddr, copied from the caller.
type address []byte

func (a address) family() int {
	if len(a) < 2 {
		return -1
	}
	return int(binary.NativeEndian.Uint16(a))
}

// apply makes a call that takes a socket and an address.
func (a address) apply(trap uintptr, fd int) unix.Errno {
	_, _, errno := unix.Syscall(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(len(a)))
	return errno
}

// nameOf makes a call that returns an address: getsockname or getpeername.
func nameOf(trap uintptr, fd int) (address, error) {
	a, size := make(address, maxAddress), uint32(maxAddress)
	_, _, errno := unix.Syscall(trap, uintptr(fd), uintptr(unsafe.Pointer(&a[0])), uintptr(unsafe.Pointer(&size)))
	return a[:min(size, maxAddress)], asError(errno)
}

func (c *call) readAddress(addr uint64, size int) (address, error) {
	if size < 0 || size > maxAddress {
		return nil, unix.EINVAL
	}
	a := make(address, size)
	return a, c.read(addr, a)
}

const maxAddress = 128 // sizeof(struct sockaddr_storage)

// socket is a socket of the caller's.
type socket struct{ fd, family, kind int }

func (s socket) isIP() bool { return s.family == unix.AF_INET || s.family == unix.AF_INET6 }

func (s socket) cookie() (uint64, error) {
	return unix.GetsockoptUint64(s.fd, unix.SOL_SOCKET, unix.SO_COOKIE)
}

func (c *call) socketAt(number int) (s socket, err error) {
	borrow := c.borrow
	if c.Kernel.NoBorrowing {
		borrow = c.borrowKept
	}
	if s.fd, err = borrow(number); err != nil {
		return s, err
	}
	if s.family, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil {
		return s, err
	}
	s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return s, err
}

const kindMask = 0xf

// asSeqpacket turns a unix datagram socket, which could send to any path, into
// the kind that also keeps message boundaries but reaches only its peer.
func asSeqpacket(kind int) (int, error) {
	if k := kind & kindMask; k == unix.SOCK_STREAM || k == unix.SOCK_SEQPACKET {
		return kind, nil
	} else if k != unix.SOCK_DGRAM && k != unix.SOCK_RAW {
		return 0, unix.ESOCKTNOSUPPORT
	}
	return kind&^kindMask | unix.SOCK_SEQPACKET, nil
}

func (c *call) socket(family, kind, protocol int) (_ int, err error) {
	if family == unix.AF_UNIX {
		if kind, err = asSeqpacket(kind); err != nil {
			return 0, err
		}
	}
	fd, err := c.hold(unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol))
	if s := (socket{fd, family, kind & kindMask}); err == nil && s.isIP() {
		err = c.confineIP(s)
	}
	if err != nil {
		return 0, err
	}
	number, err := c.give(fd, kind&unix.SOCK_CLOEXEC != 0)
	if err == nil {
		c.keep(fd, number)
	}
	return number, err
}

// apply is address.apply as an act for the caller.
func (c *call) apply(trap uintptr, s socket, a address) error {
	return c.act(func() error { return asError(a.apply(trap, s.fd)) })
}

func (c *call) socketpair(kind, protocol int, addr uint64) error {
	kind, err := asSeqpacket(kind)
	if err != nil {
		return err
	}
	var numbers [2]int32
	// A descriptor that was given cannot be taken back, so try the room and the memory first.
	if err := cmp.Or(c.needRoom(2), c.write(addr, bytesOf(&numbers))); err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	c.held = append(c.held, pair[:]...)
	for i, fd := range pair {
		number, err := c.give(fd, kind&unix.SOCK_CLOEXEC != 0)
		if err != nil {
			return err
		}
		numbers[i] = int32(number)
	}
	return c.write(addr, bytesOf(&numbers))
}

func (c *call) socketAndAddress(number int, addr uint64, size int) (socket, address, error) {
	s, err := c.socketAt(number)
	if err != nil {
		return s, nil, err
	}
	a, err := c.readAddress(addr, size)
	if err == nil {
		err = c.stillWaiting()
	}
	return s, a, err
}

func (c *call) bind(number int, addr uint64, size int) error {
	c.freeKept()
	s, a, err := c.socketAndAddress(number, addr, size)
	switch {
	case err == unix.EISCONN:
		return unix.EINVAL
	case err != nil:
		return err
	case s.isIP():
		return c.bindIP(s, a)
	case s.family == unix.AF_UNIX:
		return c.bindUnix(s, a)
	case s.family == unix.AF_NETLINK:
		return asError(a.apply(unix.SYS_BIND, s.fd))
	}
	return unix.EACCES
}

func (c *call) listen(number, backlog int) error {
	s, err := c.socketAt(number)
	if err == nil {
		err = c.stillWaiting()
	}
	switch {
	case err == unix.EISCONN:
		return nil // no longer kept, so it listens already, with its first backlog
	case err != nil:
		return err
	case s.isIP():
		return c.settle(s, c.listenIP(s, backlog))
	}
	defer c.share()() // not while a bind checks that its socket is not listening
	return c.settle(s, unix.Listen(s.fd, backlog))
}

func (c *call) connect(number int, addr uint64, size int) error {
	s, a, err := c.socketAndAddress(number, addr, size)
	switch {
	case err != nil:
	case s.isIP():
		a, err = c.judgeIP(s, a, number)
	case s.family == unix.AF_UNIX:
		a, err = c.judgeUnix(s, a)
	case s.family != unix.AF_NETLINK:
		err = unix.EACCES
	}
	if err != nil || a == nil {
		return err
	}
	if !mayBlock(s.fd) {
		return c.settle(s, c.apply(unix.SYS_CONNECT, s, a))
	}
	return c.settle(s, c.act(func() error {
		_, err := c.blocking(
			func() (uintptr, unix.Errno) { return 0, a.apply(unix.SYS_CONNECT, s.fd) },
			// A TCP socket that is connecting ignores the address, so the descriptor has to go.
			func() { _ = unix.Dup3(c.procDir, s.fd, unix.O_CLOEXEC) },
		)
		return err
	}))
}

func mayBlock(fd int) bool {
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return flags&unix.O_NONBLOCK == 0
}
