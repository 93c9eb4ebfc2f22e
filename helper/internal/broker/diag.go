//go:build linux && (amd64 || arm64)

package broker

import (
	"encoding/binary"
	"math"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel's sock_diag interface says who listens where.

const (
	listening    = 1 << unix.BPF_TCP_LISTEN
	everyState   = math.MaxUint32
	noCookie     = math.MaxUint32
	attrShutdown = 8 // INET_DIAG_SHUTDOWN
	sendShutdown = 2
)

// ipID is struct inet_diag_sockid, with ports and addresses in network order.
type ipID struct {
	localPort, remotePort [2]byte
	local, remote         [16]byte
	device                uint32
	cookie                [2]uint32
}

// ipQuery is struct inet_diag_req_v2.
type ipQuery struct {
	family, protocol uint8
	_                [2]uint8
	states           uint32
	id               ipID
}

// ipReply is struct inet_diag_msg.
type ipReply struct {
	family uint8
	_      [3]uint8
	id     ipID
	_      [5]uint32
}

// unixQuery is struct unix_diag_req.
type unixQuery struct {
	family            uint8
	_                 [3]uint8
	states, ino, show uint32
	cookie            [2]uint32
}

type ipSocket struct {
	addr   netip.Addr
	cookie uint64
	muted  bool
}

func (c *call) closeDiag() {
	if c.diag >= 0 {
		_ = unix.Close(c.diag)
	}
	c.diag = -1
}

// query sends a request and hands each reply to visit.
func (c *call) query(request []byte, dump bool, visit func(reply []byte)) (err error) {
	if c.diag < 0 {
		if c.diag, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG); err != nil {
			return err
		}
	}
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	buf := c.buf[:]
	if dump {
		header.Flags |= unix.NLM_F_DUMP
		buf = make([]byte, 32<<10)
	}
	if _, err := unix.Write(c.diag, append(bytesOf(&header), request...)); err != nil {
		return err
	}
	for {
		var messages []syscall.NetlinkMessage
		n, err := unix.Read(c.diag, buf)
		if err == nil {
			messages, err = syscall.ParseNetlinkMessage(buf[:n])
		}
		if err != nil {
			c.closeDiag() // the rest would be taken for the next answer
			return err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				return asError(unix.Errno(-int32(binary.NativeEndian.Uint32(m.Data))))
			}
			visit(m.Data)
		}
		if !dump {
			return nil
		}
	}
}

func parseIPReply(data []byte) ipSocket {
	var reply ipReply
	copy(bytesOf(&reply), data)
	s := ipSocket{addr: netip.AddrFrom16(reply.id.local).Unmap(), cookie: uint64(reply.id.cookie[1])<<32 | uint64(reply.id.cookie[0])}
	if reply.family == unix.AF_INET {
		s.addr = netip.AddrFrom4([4]byte(reply.id.local[:4]))
	}
	// The kernel puts this attribute first.
	if attr := data[unsafe.Sizeof(reply):]; len(attr) > unix.SizeofRtAttr && binary.NativeEndian.Uint16(attr[2:]) == attrShutdown {
		s.muted = attr[unix.SizeofRtAttr]&sendShutdown != 0
	}
	return s
}

// findTCP returns the cookie of the socket that would get a segment on loopback,
// by the kernel's own lookup: a connection, else a listener, else ENOENT.
func (c *call) findTCP(local, remote netip.AddrPort) (cookie uint64, err error) {
	q := ipQuery{family: unix.AF_INET6, protocol: unix.IPPROTO_TCP, states: everyState, id: ipID{device: loopbackIndex, cookie: [2]uint32{noCookie, noCookie}}}
	if local.Addr().Is4() {
		q.family = unix.AF_INET
	}
	copy(q.id.local[:], local.Addr().AsSlice())
	copy(q.id.remote[:], remote.Addr().AsSlice())
	binary.BigEndian.PutUint16(q.id.localPort[:], local.Port())
	binary.BigEndian.PutUint16(q.id.remotePort[:], remote.Port())
	err = c.query(bytesOf(&q), false, func(reply []byte) { cookie = parseIPReply(reply).cookie })
	return cookie, err
}

// dumpIP lists the sockets of both families on a port, or on all for 0.
func (c *call) dumpIP(protocol uint8, states uint32, port uint16) (found []ipSocket, err error) {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		q := ipQuery{family: family, protocol: protocol, states: states}
		binary.BigEndian.PutUint16(q.id.localPort[:], port)
		if err := c.query(bytesOf(&q), true, func(reply []byte) { found = append(found, parseIPReply(reply)) }); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// unixAlive reports whether the unix socket with this inode and cookie is still open.
func (c *call) unixAlive(ino, cookie uint64) bool {
	q := unixQuery{family: unix.AF_UNIX, states: everyState, ino: uint32(ino), cookie: [2]uint32{uint32(cookie), uint32(cookie >> 32)}}
	return c.query(bytesOf(&q), false, func([]byte) {}) == nil
}

// isBoundTo reports whether a unix socket's file has this inode number, of which
// the kernel tells the lower half.
func (c *call) isBoundTo(s socket, ino uint64) (same bool) {
	const showFile, attrFile, replySize = 2, 1, 16 // UDIAG_SHOW_VFS, UNIX_DIAG_VFS, struct unix_diag_msg
	st, err := fstat(s.fd)
	q := unixQuery{family: unix.AF_UNIX, states: everyState, ino: uint32(st.Ino), show: showFile, cookie: [2]uint32{noCookie, noCookie}}
	return err == nil && c.query(bytesOf(&q), false, func(reply []byte) {
		attr := reply[replySize:]
		same = len(attr) >= unix.SizeofRtAttr+4 && binary.NativeEndian.Uint16(attr[2:]) == attrFile &&
			binary.NativeEndian.Uint32(attr[unix.SizeofRtAttr:]) == uint32(ino)
	}) == nil && same
}
