//go:build linux && (amd64 || arm64)

package sockdiag

import (
	"encoding/binary"
	"math"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	listening     = 1 << unix.BPF_TCP_LISTEN
	everyState    = math.MaxUint32
	noCookie      = math.MaxUint32
	loopbackIndex = 1 // in every network namespace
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

// Socket is an IP socket of any process in this network namespace.
type Socket struct {
	// Addr is its local address, unmapped.
	Addr   netip.Addr
	Cookie uint64
	// PeerPort is the port that it is connected to, or 0.
	PeerPort uint16
	// Device is the index of the interface that it is bound to, or 0.
	Device uint32
}

// Conn is a netlink socket that opens with the first question. The zero value
// is ready to use, by one goroutine at a time.
type Conn struct {
	fd   int
	open bool
	buf  []byte
}

// Close closes the socket. A later question opens another.
func (c *Conn) Close() {
	if c.open {
		_ = unix.Close(c.fd)
	}
	c.open = false
}

func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// query sends a request and hands each reply to visit.
func (c *Conn) query(request []byte, dump bool, visit func(reply []byte)) (err error) {
	if !c.open {
		if c.fd, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG); err != nil {
			return err
		}
		c.open, c.buf = true, make([]byte, 4<<10)
	}
	header := unix.NlMsghdr{
		Len: uint32(unix.SizeofNlMsghdr + len(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST,
	}
	buf := c.buf
	if dump {
		header.Flags |= unix.NLM_F_DUMP
		buf = make([]byte, 32<<10)
	}
	if _, err := unix.Write(c.fd, append(bytesOf(&header), request...)); err != nil {
		return err
	}
	for {
		var messages []syscall.NetlinkMessage
		n, err := unix.Read(c.fd, buf)
		if err == nil {
			messages, err = syscall.ParseNetlinkMessage(buf[:n])
		}
		if err != nil {
			c.Close() // the rest would be taken for the next answer
			return err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				if errno := -int32(binary.NativeEndian.Uint32(m.Data)); errno != 0 {
					return unix.Errno(errno)
				}
				return nil
			}
			visit(m.Data)
		}
		if !dump {
			return nil
		}
	}
}

func parseIPReply(data []byte) Socket {
	var reply ipReply
	copy(bytesOf(&reply), data)
	s := Socket{
		Addr:     netip.AddrFrom16(reply.id.local).Unmap(),
		Cookie:   uint64(reply.id.cookie[1])<<32 | uint64(reply.id.cookie[0]),
		PeerPort: binary.BigEndian.Uint16(reply.id.remotePort[:]),
		Device:   reply.id.device,
	}
	if reply.family == unix.AF_INET {
		s.Addr = netip.AddrFrom4([4]byte(reply.id.local[:4]))
	}
	return s
}

// FindTCP returns the cookie of the socket that would get a segment on loopback,
// by the kernel's own lookup: a connection, else a listener, else ENOENT.
func (c *Conn) FindTCP(local, remote netip.AddrPort) (cookie uint64, err error) {
	q := ipQuery{family: unix.AF_INET6, protocol: unix.IPPROTO_TCP, states: everyState}
	q.id = ipID{device: loopbackIndex, cookie: [2]uint32{noCookie, noCookie}}
	if local.Addr().Is4() {
		q.family = unix.AF_INET
	}
	copy(q.id.local[:], local.Addr().AsSlice())
	copy(q.id.remote[:], remote.Addr().AsSlice())
	binary.BigEndian.PutUint16(q.id.localPort[:], local.Port())
	binary.BigEndian.PutUint16(q.id.remotePort[:], remote.Port())
	err = c.query(bytesOf(&q), false, func(reply []byte) { cookie = parseIPReply(reply).Cookie })
	return cookie, err
}

// TCPListeners lists those of both families on a port, or on all for 0.
func (c *Conn) TCPListeners(port uint16) ([]Socket, error) {
	return c.dumpIP(unix.IPPROTO_TCP, listening, port)
}

// UDPSockets lists those of both families on a port, or on all for 0.
func (c *Conn) UDPSockets(port uint16) ([]Socket, error) {
	return c.dumpIP(unix.IPPROTO_UDP, everyState, port)
}

func (c *Conn) dumpIP(protocol uint8, states uint32, port uint16) (found []Socket, err error) {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		q := ipQuery{family: family, protocol: protocol, states: states}
		binary.BigEndian.PutUint16(q.id.localPort[:], port)
		err := c.query(bytesOf(&q), true, func(reply []byte) { found = append(found, parseIPReply(reply)) })
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// UnixAlive reports whether the unix socket with this inode and cookie is still open.
func (c *Conn) UnixAlive(ino, cookie uint64) bool {
	q := unixQuery{family: unix.AF_UNIX, states: everyState, ino: uint32(ino)}
	q.cookie = [2]uint32{uint32(cookie), uint32(cookie >> 32)}
	return c.query(bytesOf(&q), false, func([]byte) {}) == nil
}

// UnixBoundTo reports whether a unix socket's file has this inode number, of which
// the kernel tells the lower half.
func (c *Conn) UnixBoundTo(fd int, ino uint64) (same bool) {
	const showFile, attrFile, replySize = 2, 1, 16 // UDIAG_SHOW_VFS, UNIX_DIAG_VFS, struct unix_diag_msg
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil {
		return false
	}
	q := unixQuery{family: unix.AF_UNIX, states: everyState, ino: uint32(st.Ino), show: showFile}
	q.cookie = [2]uint32{noCookie, noCookie}
	return c.query(bytesOf(&q), false, func(reply []byte) {
		attr := reply[replySize:]
		same = len(attr) >= unix.SizeofRtAttr+4 && binary.NativeEndian.Uint16(attr[2:]) == attrFile &&
			binary.NativeEndian.Uint32(attr[unix.SizeofRtAttr:]) == uint32(ino)
	}) == nil && same
}
