package proxy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
)

// The numbers of RFC 1928.
const (
	socksVersion  = 5
	socksNoLogin  = 0
	socksNoMethod = 0xff
	socksConnect  = 1
	socksIPv4     = 1
	socksName     = 3
	socksIPv6     = 4
)

// socksCode is the outcome of a SOCKS request.
type socksCode byte

const (
	socksSucceeded   socksCode = 0
	socksNotAllowed  socksCode = 2
	socksUnreachable socksCode = 4
	socksRefused     socksCode = 5
	socksBadCommand  socksCode = 7
	socksBadAddress  socksCode = 8
)

func (c socksCode) Error() string { return "socks code " + strconv.Itoa(int(c)) }

func (c *session) serveSOCKS() {
	t, err := readHead(c.client, c.headerTimeout, func(in *bufio.Reader) (target, error) {
		return readSOCKS(in, c.client.conn)
	})
	if code, ok := errors.AsType[socksCode](err); ok {
		replySOCKS(c.client.conn, code)
	}
	if err != nil {
		return
	}
	c.tunnel(t, func(err error) {
		code := socksUnreachable
		switch {
		case err == nil:
			code = socksSucceeded
		case statusOf(err) == http.StatusForbidden:
			code = socksNotAllowed
		case errors.Is(err, syscall.ECONNREFUSED):
			code = socksRefused
		}
		replySOCKS(c.client.conn, code)
	})
}

// replySOCKS gives 0.0.0.0:0 as the bound address, which is the host's business.
func replySOCKS(w io.Writer, code socksCode) {
	_, _ = w.Write([]byte{socksVersion, byte(code), 0, socksIPv4, 0, 0, 0, 0, 0, 0})
}

// readSOCKS answers a client's greeting and reads its request, and not a byte
// more. An error that is a socksCode is still to be sent.
func readSOCKS(r io.Reader, w io.Writer) (target, error) {
	var err error
	read := func(n byte) []byte {
		b := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(r, b)
		}
		return b
	}
	greeting := read(2)
	methods := read(greeting[1])
	if err != nil {
		return target{}, err
	}
	if greeting[0] != socksVersion || !slices.Contains(methods, socksNoLogin) {
		_, _ = w.Write([]byte{socksVersion, socksNoMethod})
		return target{}, errors.New("no common socks method")
	}
	_, err = w.Write([]byte{socksVersion, socksNoLogin})

	head := read(4)
	var host string
	switch head[3] {
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(read(4))).String()
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(read(16))).String()
	case socksName:
		host = string(read(read(1)[0]))
	default:
		if err == nil {
			err = socksBadAddress
		}
	}
	port := binary.BigEndian.Uint16(read(2))
	if err != nil {
		return target{}, err
	}
	if head[0] != socksVersion || head[1] != socksConnect {
		return target{}, socksBadCommand
	}
	t, err := parseTarget(host, strconv.Itoa(int(port)))
	if err != nil {
		return target{}, socksNotAllowed
	}
	return t, nil
}
