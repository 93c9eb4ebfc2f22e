//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"encoding/binary"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/policy"
)

// For a UDP socket that can send, the pin to loopback does not hold by
// itself: packet info or a scope id on one datagram overrides it. Both are in
// memory, so the broker makes every send that could carry them. See
// IP_PKTINFO in ip(7), sin6_scope_id in ipv6(7), and cmsg(3).

const (
	// maxSend is the most that one call copies. A stream sends the rest with
	// the next call, and no datagram is this large.
	maxSend    = 4 << 20
	maxControl = 128 << 10
	maxVectors = 1024
)

// message is struct msghdr, with the caller's pointers as numbers.
type message struct {
	name                 uint64
	nameSize             int32
	_                    int32
	vectors, vectorCount uint64
	control, controlSize uint64
	_                    [2]int32
}

type vector struct{ base, size uint64 }

func (h *socketHandler) sendto() (int, error) {
	s, err := h.sendingSocket()
	if err != nil {
		return 0, err
	}
	to, err := h.readAddress(h.caller.Args[4], h.caller.IntArg(5))
	if err != nil {
		return 0, err
	}
	return h.send(s, to, []vector{{h.caller.Args[1], h.caller.Args[2]}}, nil, h.caller.IntArg(3))
}

func (h *socketHandler) sendmsg() (int, error) {
	s, err := h.sendingSocket()
	if err != nil {
		return 0, err
	}
	n, _, err := h.sendMessage(s, h.caller.Args[1], h.caller.IntArg(2))
	return n, err
}

func (h *socketHandler) sendmmsg() (int, error) {
	const entrySize, sentAt = 64, 56 // of struct mmsghdr
	s, err := h.sendingSocket()
	if err != nil {
		return 0, err
	}
	count := int(min(uint32(h.caller.Args[2]), maxVectors))
	for i := range count {
		entry := h.caller.Args[1] + uint64(i)*entrySize
		n, whole, err := h.sendMessage(s, entry, h.caller.IntArg(3))
		if err == nil {
			err = h.caller.Write(entry+sentAt, binary.NativeEndian.AppendUint32(nil, uint32(n)))
		}
		if err != nil && i == 0 {
			return 0, err
		} else if err != nil {
			return i, nil
		} else if !whole {
			return i + 1, nil // the next would land in the middle of this one
		}
	}
	return count, nil
}

func (h *socketHandler) sendMessage(s socket, addr uint64, flags int) (n int, whole bool, err error) {
	var m message
	switch err := h.caller.Read(addr, caller.BytesOf(&m)); {
	case err != nil:
		return 0, false, err
	case m.vectorCount > maxVectors:
		return 0, false, unix.EMSGSIZE
	case m.controlSize > maxControl:
		return 0, false, unix.ENOBUFS
	case m.name == 0:
		m.nameSize = 0
	}
	to, err := h.readAddress(m.name, int(min(m.nameSize, maxAddress)))
	vectors, control := make([]vector, m.vectorCount), make([]byte, m.controlSize)
	raw := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(vectors))), len(vectors)*unix.SizeofIovec)
	if err = cmp.Or(err, h.caller.Read(m.vectors, raw), h.caller.Read(m.control, control)); err == nil {
		err = h.translate(s, control)
	}
	if err != nil {
		return 0, false, err
	}
	var size uint64
	for _, v := range vectors {
		size += min(v.size, maxSend+1)
	}
	n, err = h.send(s, to, vectors, control, flags)
	return n, uint64(n) == size, err
}

// translate makes control messages mean to the broker what they meant to the caller.
func (h *socketHandler) translate(s socket, control []byte) error {
	order := binary.NativeEndian
	for len(control) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			return err
		}
		control = rest
		level, kind := header.Level, header.Type
		packetInfo6 := level == unix.SOL_IPV6 && (kind == unix.IPV6_PKTINFO || kind == unix.IPV6_2292PKTINFO)
		route6 := level == unix.SOL_IPV6 && (kind == unix.IPV6_RTHDR || kind == unix.IPV6_2292RTHDR)
		switch {
		case level == unix.SOL_SOCKET && kind == unix.SCM_RIGHTS:
			for ; len(data) >= 4; data = data[4:] {
				fd, err := h.caller.DupFD(int(int32(order.Uint32(data))))
				if err != nil {
					return err
				}
				order.PutUint32(data, uint32(fd))
			}
		case level == unix.SOL_SOCKET && kind == unix.SCM_CREDENTIALS && len(data) >= unix.SizeofUcred:
			if pid, _ := h.caller.PID(); uint32(pid) == order.Uint32(data) {
				order.PutUint32(data, uint32(unix.Getpid()))
			}
		case !s.isIP():
		case level == unix.SOL_IP && kind == unix.IP_PKTINFO && len(data) >= unix.SizeofInet4Pktinfo:
			order.PutUint32(data, loopbackIndex)
		case packetInfo6 && len(data) >= unix.SizeofInet6Pktinfo:
			order.PutUint32(data[16:], loopbackIndex)
		case level == unix.SOL_IP && kind == unix.IP_RETOPTS, route6:
			return unix.EPERM // a source route changes the destination
		}
	}
	return nil
}

func (h *socketHandler) send(s socket, to address, vectors []vector, control []byte, flags int) (int, error) {
	var data []byte
	for _, v := range vectors {
		at := len(data)
		data = append(data, make([]byte, min(v.size, uint64(maxSend-at)))...)
		if err := h.caller.Read(v.base, data[at:]); err != nil {
			return 0, err
		}
	}
	if err := h.caller.StillWaiting(); err != nil {
		return 0, err
	}
	if err := h.judgeSend(s, to, data); errors.Is(err, errNobody) {
		return len(data), nil // as the kernel would lose it
	} else if err != nil {
		return 0, err
	}
	m := &unix.Msghdr{
		Namelen: uint32(len(to)), Iov: &unix.Iovec{Base: unsafe.SliceData(data), Len: uint64(len(data))}, Iovlen: 1,
		Control: unsafe.SliceData(control), Controllen: uint64(len(control)),
	}
	if len(to) > 0 {
		m.Name = &to[0]
	}
	var n int
	err := h.actor.do(func() (err error) {
		n, err = h.caller.Blocking(func() (uintptr, unix.Errno) {
			n, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(m)),
				uintptr(flags&^unix.MSG_ZEROCOPY|unix.MSG_NOSIGNAL))
			return n, errno
		}, func() { m.Iovlen = maxVectors + 1 })
		return err
	})
	if err == unix.EPIPE && flags&unix.MSG_NOSIGNAL == 0 && s.kind == unix.SOCK_STREAM {
		h.reply.raise(unix.SIGPIPE)
	}
	return n, err
}

// reachesOnlyPeer reports a socket whose sends go to its peer, or to the kernel, whatever they name.
func (s socket) reachesOnlyPeer() bool {
	return s.kind == unix.SOCK_STREAM || s.kind == unix.SOCK_SEQPACKET || s.family == unix.AF_NETLINK
}

func (h *socketHandler) judgeSend(s socket, a address, data []byte) error {
	switch {
	case len(a) == 0, s.reachesOnlyPeer():
		return nil
	case !s.isIP():
		return unix.EACCES
	}
	to, ok := a.destination()
	if !ok || to.Port() == 0 {
		return unix.EINVAL
	}
	h.recordUDP(s)
	q := policy.Request{Op: policy.SendUDP, Addr: to.Addr(), Port: to.Port()}
	if conf, ok := h.deniedNameServer(q); ok {
		h.judge.layer.innermost().noteLookup(data, conf)
		return unix.EACCES
	}
	if to.Addr().IsLoopback() && h.closesLoopback() {
		return h.reachUDP(q, nil)
	}
	return h.judge.may(q)
}
