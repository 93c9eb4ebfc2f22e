//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
)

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

func (h *socketHandler) readAddress(addr uint64, size int) (address, error) {
	if size < 0 || size > maxAddress {
		return nil, unix.EINVAL
	}
	a := make(address, size)
	return a, h.caller.Read(addr, a)
}

const maxAddress = 128 // sizeof(struct sockaddr_storage)

// socket is a socket of the caller's.
type socket struct{ fd, family, kind int }

func (s socket) isIP() bool { return s.family == unix.AF_INET || s.family == unix.AF_INET6 }

func (s socket) cookie() (uint64, error) {
	return unix.GetsockoptUint64(s.fd, unix.SOL_SOCKET, unix.SO_COOKIE)
}

func (h *socketHandler) socketAt(number int) (s socket, err error) {
	dup := h.caller.DupFD
	if h.kernel.NoPidfdGetfd {
		dup = h.dupCopy
	}
	if s.fd, err = dup(number); err != nil {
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

func (h *socketHandler) socket(family, kind, protocol int) (_ int, err error) {
	if family == unix.AF_UNIX {
		if kind, err = asSeqpacket(kind); err != nil {
			return 0, err
		}
	}
	fd, err := h.caller.Hold(unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol))
	if s := (socket{fd, family, kind & kindMask}); err == nil && s.isIP() {
		err = h.confineIP(s)
	}
	if err != nil {
		return 0, err
	}
	number, err := h.caller.AddFD(fd, kind&unix.SOCK_CLOEXEC != 0)
	if err == nil {
		h.keepCopy(fd, number)
	}
	return number, err
}

// apply is address.apply as an act for the caller.
func (h *socketHandler) apply(trap uintptr, s socket, a address) error {
	return h.actor.do(func() error { return asError(a.apply(trap, s.fd)) })
}

func (h *socketHandler) socketpair(kind, protocol int, addr uint64) error {
	kind, err := asSeqpacket(kind)
	if err != nil {
		return err
	}
	var numbers [2]int32
	// A descriptor that was given cannot be taken back, so try the limit and the memory first.
	if err := cmp.Or(h.caller.CheckFDLimit(2), h.caller.Write(addr, caller.BytesOf(&numbers))); err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	h.caller.Adopt(pair[:]...)
	for i, fd := range pair {
		number, err := h.caller.AddFD(fd, kind&unix.SOCK_CLOEXEC != 0)
		if err != nil {
			return err
		}
		numbers[i] = int32(number)
	}
	return h.caller.Write(addr, caller.BytesOf(&numbers))
}

func (h *socketHandler) socketAndAddress(number int, addr uint64, size int) (socket, address, error) {
	s, err := h.socketAt(number)
	if err != nil {
		return s, nil, err
	}
	a, err := h.readAddress(addr, size)
	if err == nil {
		err = h.caller.StillWaiting()
	}
	return s, a, err
}

func (h *socketHandler) bind(number int, addr uint64, size int) error {
	h.freeCopies()
	s, a, err := h.socketAndAddress(number, addr, size)
	switch {
	case err == unix.EISCONN:
		return unix.EINVAL
	case err != nil:
		return err
	case s.isIP():
		return h.bindIP(s, a)
	case s.family == unix.AF_UNIX:
		return h.bindUnix(s, a)
	case s.family == unix.AF_NETLINK:
		return asError(a.apply(unix.SYS_BIND, s.fd))
	}
	return unix.EACCES
}

func (h *socketHandler) listen(number, backlog int) error {
	s, err := h.socketAt(number)
	if err == nil {
		err = h.caller.StillWaiting()
	}
	switch {
	case err == unix.EISCONN:
		return nil // there is no copy any more, so it listens already, with its first backlog
	case err != nil:
		return err
	case s.isIP():
		return h.settle(s, h.listenIP(s, backlog))
	}
	defer h.pathMu.rlock()() // not while a bind checks that its socket is not listening
	return h.settle(s, unix.Listen(s.fd, backlog))
}

func (h *socketHandler) connect(number int, addr uint64, size int) error {
	s, a, err := h.socketAndAddress(number, addr, size)
	switch {
	case err != nil:
	case s.isIP():
		a, err = h.judgeIP(s, a, number)
	case s.family == unix.AF_UNIX:
		a, err = h.judgeUnix(s, a)
	case s.family != unix.AF_NETLINK:
		err = unix.EACCES
	}
	if err != nil || a == nil {
		return err
	}
	if !mayBlock(s.fd) {
		return h.settle(s, h.apply(unix.SYS_CONNECT, s, a))
	}
	return h.settle(s, h.actor.do(func() error {
		_, err := h.caller.Blocking(
			func() (uintptr, unix.Errno) { return 0, a.apply(unix.SYS_CONNECT, s.fd) },
			// A TCP socket that is connecting ignores the address, so the descriptor has to go.
			func() { _ = unix.Dup3(h.caller.Proc.Dir, s.fd, unix.O_CLOEXEC) },
		)
		return err
	}))
}

func mayBlock(fd int) bool {
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return flags&unix.O_NONBLOCK == 0
}
