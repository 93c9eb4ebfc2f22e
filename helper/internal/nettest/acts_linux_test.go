package nettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// acts are what the test binary does when it is the command.
var acts = map[string]func(args []string) (string, error){
	"dial": func(a []string) (string, error) { return dial(a[0], a[1]) },
	"own":  talkToSelf, "hold": holdServer, "send": sendDatagram, "lookup": lookUp,
	"socket": func(a []string) (string, error) {
		_, err := unix.Socket(number(a[0]), number(a[1]), number(a[2]))
		return "ok", err
	},
	"option": func(a []string) (string, error) {
		fd := must(unix.Socket(number(a[0]), unix.SOCK_DGRAM, 0))
		return "ok", unix.SetsockoptString(fd, number(a[1]), number(a[2]), string(make([]byte, number(a[3]))))
	},
	"move": func(a []string) (string, error) {
		// The name was the command's own a moment ago.
		must(net.Listen("unix", a[1]))
		check(os.Rename(a[0], a[1]))
		return dial("unix", a[1])
	},
	"umask": func(a []string) (string, error) {
		old := unix.Umask(0o777)
		l := must(net.Listen("unix", a[0]))
		unix.Umask(old)
		mode := must(os.Stat(a[0])).Mode().Perm()
		check(os.Chmod(a[0], 0o600))
		go greet(l, new(atomic.Int32))
		text, err := dial("unix", a[0])
		return fmt.Sprintf("%o %s", mode, text), err
	},
	"autobind": func([]string) (string, error) {
		fd := must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0))
		check(unix.Bind(fd, &unix.SockaddrUnix{}))
		check(unix.Listen(fd, 1))
		return "ok", unix.Connect(must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)), must(unix.Getsockname(fd)))
	},
	"pair": func(a []string) (string, error) {
		pair := must(unix.Socketpair(unix.AF_UNIX, number(a[0]), 0))
		check(unix.Sendto(pair[0], []byte("one"), 0, &unix.SockaddrUnix{Name: a[1]}))
		must(unix.Write(pair[0], []byte("two")))
		return strconv.Itoa(must(unix.Read(pair[1], make([]byte, 64)))), nil
	},
	"fastopen": func(a []string) (string, error) {
		to := sockaddr(a[0])
		fresh := func() int { return must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)) }
		return outcome(unix.Sendto(fresh(), []byte("x"), unix.MSG_FASTOPEN, to)) + " " +
			outcome(unix.Sendmsg(fresh(), []byte("x"), nil, to, unix.MSG_FASTOPEN)) + " " +
			outcome(unix.SetsockoptInt(fresh(), unix.SOL_TCP, unix.TCP_FASTOPEN_CONNECT, 1)), nil
	},
	"share": sharePort, "unpin": unpin, "errors": connectErrors, "disconnect": disconnect, "batch": sendBatch,
	"get": get, "connect": connectThrough, "crowd": crowd, "churn": churn, "download": download,
}

func number(text string) int { return must(strconv.Atoi(text)) }

func numbers(name string, values ...int) []string {
	words := []string{name}
	for _, value := range values {
		words = append(words, strconv.Itoa(value))
	}
	return words
}

func sockaddr(text string) unix.Sockaddr {
	at := netip.MustParseAddrPort(text)
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	to := &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
	if zone := at.Addr().Zone(); zone != "" {
		to.ZoneId = uint32(must(net.InterfaceByName(zone)).Index)
	}
	return to
}

func socketFor(addr string, kind int) int {
	if addr[0] == '[' {
		return must(unix.Socket(unix.AF_INET6, kind, 0))
	}
	return must(unix.Socket(unix.AF_INET, kind, 0))
}

func dial(network, addr string) (string, error) {
	conn, err := net.Dial(network, addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	text, err := io.ReadAll(conn)
	return string(text), err
}

// talkToSelf listens on an address, and dials its port on a host, or the
// address that a unix socket reports.
func talkToSelf(a []string) (string, error) {
	l, err := net.Listen(a[0], a[1])
	if err != nil {
		return "", err
	}
	defer l.Close()
	go greet(l, new(atomic.Int32))
	if len(a) > 2 {
		return dial("tcp", a[2]+":"+portOf(l.Addr()))
	}
	text, err := dial(a[0], l.Addr().String())
	return l.Addr().String() + " " + text, err
}

// holdServer serves on every address until its input ends.
func holdServer([]string) (string, error) {
	l := must(net.Listen("tcp", ":0"))
	go greet(l, new(atomic.Int32))
	fmt.Println(portOf(l.Addr()))
	_, err := io.ReadAll(os.Stdin)
	return "", err
}

// sendDatagram sends in one of several ways. Packet info names the device a[2].
func sendDatagram(a []string) (string, error) {
	fd, to, data := socketFor(a[1], unix.SOCK_DGRAM), sockaddr(a[1]), []byte("x")
	if strings.Contains(a[0], "connect") {
		if err := unix.Connect(fd, to); err != nil {
			return "", err
		}
		to = nil
	}
	if strings.Contains(a[0], "undo") {
		check(unspecified(unix.SYS_CONNECT, fd, 0))
		to = sockaddr(a[1])
	}
	switch {
	case len(a) > 2 && a[1][0] == '[':
		info := unix.Inet6Pktinfo{Ifindex: uint32(must(net.InterfaceByName(a[2])).Index)}
		return "ok", unix.Sendmsg(fd, data, unix.PktInfo6(&info), to, 0)
	case len(a) > 2:
		info := unix.Inet4Pktinfo{Ifindex: int32(must(net.InterfaceByName(a[2])).Index)}
		return "ok", unix.Sendmsg(fd, data, unix.PktInfo4(&info), to, 0)
	}
	return "ok", unix.Sendto(fd, data, 0, to)
}

// unspecified binds or connects with the family AF_UNSPEC.
func unspecified(trap uintptr, fd, port int) error {
	addr := [unix.SizeofSockaddrInet4]byte{2: byte(port >> 8), 3: byte(port)}
	if _, _, errno := unix.Syscall(trap, uintptr(fd), uintptr(unsafe.Pointer(&addr)), uintptr(len(addr))); errno != 0 {
		return errno
	}
	return nil
}

// lookUp always fails, so that sbx lists whatever it denied.
func lookUp(a []string) (string, error) {
	must(net.Interfaces())
	addrs, err := (&net.Resolver{PreferGo: true}).LookupHost(context.Background(), a[0])
	if dns, ok := errors.AsType[*net.DNSError](err); ok && !dns.IsTimeout {
		return "", errors.New("unresolved")
	}
	if err == nil {
		_, err = (&net.Resolver{PreferGo: true}).LookupIPAddr(context.Background(), a[0]) // this one sorts
	}
	slices.Sort(addrs)
	return "", cmp.Or(err, errors.New(strings.Join(addrs, " ")))
}

// sharePort tries to take a port that is in use.
func sharePort(a []string) (string, error) {
	kind := number(a[0])
	fd := socketFor(a[1], kind)
	check(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	check(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	var err error
	if len(a) > 2 {
		err = unspecified(unix.SYS_BIND, fd, int(netip.MustParseAddrPort(a[1]).Port()))
	} else {
		err = unix.Bind(fd, sockaddr(a[1]))
	}
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, 1)
	}
	return "ok", err
}

// unpin returns the device that a socket has after each attempt to free it.
func unpin([]string) (string, error) {
	var devices []string
	for _, kind := range []int{unix.SOCK_STREAM, unix.SOCK_DGRAM} {
		fd := must(unix.Socket(unix.AF_INET, kind, 0))
		_ = unix.BindToDevice(fd, "")
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, 0)
		check(unspecified(unix.SYS_CONNECT, fd, 0))
		devices = append(devices, must(unix.GetsockoptString(fd, unix.SOL_SOCKET, unix.SO_BINDTODEVICE)))
	}
	return strings.Join(devices, ","), nil
}

// disconnect shows that a UDP socket forgets its peer, and hears others again.
func disconnect([]string) (string, error) {
	fd := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	check(unix.Connect(fd, boundOn(must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)), "127.0.0.1:0")))
	check(unspecified(unix.SYS_CONNECT, fd, 0))
	_, peerErr := unix.Getpeername(fd)
	err := unix.Sendto(fd, []byte("x"), 0, boundOn(fd, "127.0.0.1:0"))
	if err == nil {
		_, err = unix.Read(fd, make([]byte, 1))
	}
	return outcome(peerErr) + " " + outcome(err), nil
}

func boundOn(fd int, addr string) unix.Sockaddr {
	check(unix.Bind(fd, sockaddr(addr)))
	return must(unix.Getsockname(fd))
}

// connectErrors lists the kernel's answers to connects of every kind.
func connectErrors(a []string) (string, error) {
	var seen []string
	note := func(err error) { seen = append(seen, outcome(err)) }
	settle := func(fd int) error {
		for {
			if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1); err != unix.EINTR {
				break
			}
		}
		if errno := must(unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)); errno != 0 {
			return unix.Errno(errno)
		}
		return nil
	}
	at := a[0] + ":0"
	blocking := func() int { return socketFor(at, unix.SOCK_STREAM) }
	eager := func() int { return socketFor(at, unix.SOCK_STREAM|unix.SOCK_NONBLOCK) }

	server := blocking()
	to := boundOn(server, at)
	note(unix.Connect(blocking(), to))
	fd := eager()
	note(unix.Connect(fd, to))
	note(settle(fd))

	check(unix.Listen(server, 1))
	fd = blocking()
	note(unix.Connect(fd, to))
	note(unix.Connect(fd, to))
	fd = eager()
	note(unix.Connect(fd, to))
	note(settle(fd))

	fd = eager() // the backlog is full now
	note(unix.Connect(fd, to))
	note(unix.Connect(fd, to))
	note(unix.Bind(blocking(), to))
	note(unix.Connect(must(unix.Open("/dev/null", unix.O_RDONLY, 0)), to))
	note(unix.Connect(-1, to))

	unbound := blocking()
	check(unix.Listen(unbound, 1))
	note(unix.Connect(blocking(), must(unix.Getsockname(unbound))))
	return strings.Join(seen, " "), nil
}

// sendBatch checks that sendmmsg stops at a message that is cut short.
func sendBatch([]string) (string, error) {
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0))
	go func() { _, _ = io.Copy(io.Discard, os.NewFile(uintptr(pair[1]), "")) }()
	data := make([]byte, 5<<20)
	vector := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	var batch [2]struct {
		header unix.Msghdr
		sent   uint32
	}
	for i := range batch {
		batch[i].header = unix.Msghdr{Iov: &vector, Iovlen: 1}
	}
	n, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(pair[0]), uintptr(unsafe.Pointer(&batch)), 2, 0, 0, 0)
	if errno != 0 {
		return "", errno
	} else if n == 2 && int(batch[0].sent) < len(data) {
		return "a gap", nil
	}
	return "ok", nil
}
