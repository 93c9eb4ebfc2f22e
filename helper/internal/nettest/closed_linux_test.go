package nettest

import (
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestHostsTCPServices(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		for _, host := range loopbacks() {
			s, other := serve(t, "tcp", host+":0"), serve(t, "tcp", host+":0")
			line := "sbx: denied connect " + s.addr + ": the host's services are closed (allow with --allow-port " + s.port + ")"
			for _, flags := range []string{"", "--policy read-only", "--allow-port " + other.port, "--allow-host a.test", "--allow-host a.test --net", "--allow-socket /tmp", "--waive protect,metadata"} {
				r.act(flags, "dial", "tcp", s.addr).prints("EACCES").says(line)
			}
			s.wasReached(t, 0)
			for _, flags := range []string{"--allow-port " + s.port, "--allow-localhost", "--net"} {
				r.act(flags, "dial", "tcp", s.addr).prints(greeting).says("")
			}
			s.wasReached(t, 3)
		}
	})
}

func TestHostsWildcardServiceByEverySpelling(t *testing.T) {
	hosts := append(loopbacks(), "0.0.0.0", "127.1.2.3", "localhost")
	eachRig(t, func(t *testing.T, r *rig) {
		r.isolate()
		s := serve(t, "tcp", ":0")
		for _, host := range hosts {
			r.act("", "dial", "tcp", host+":"+s.port).prints("EACCES")
		}
		s.wasReached(t, 0)
	})
}

func TestHostsUnixSockets(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		for _, addr := range []string{r.Outside + "/s", r.Temp + "/s", "@sbx-host-" + strconv.Itoa(os.Getpid())} {
			s := serve(t, "unix", addr)
			line := "sbx: denied connect " + addr + ": the host's sockets are closed (allow with --allow-socket " + addr + ")"
			for _, flags := range []string{"", "--net", "--allow-localhost", "--allow-socket " + addr + "2"} {
				r.act(flags, "dial", "unix", addr).prints("EACCES").says(line)
			}
			s.wasReached(t, 0)
			r.act("--allow-socket "+addr, "dial", "unix", addr).prints(greeting)
		}
	})
}

func TestHostsUnixSocketUnderAnotherName(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		s := serve(t, "unix", r.Temp+"/host")
		r.Symlink(s.addr, r.Workspace+"/link")
		r.act("", "dial", "unix", "link").prints("EACCES")
		r.act("", "move", s.addr, r.Temp+"/own").prints("EACCES")
		s.wasReached(t, 0)
		r.act(bare, "dial", "unix", r.Temp+"/own").prints(greeting)
	})
}

func TestAllowedSocketNameCannotBeGivenToAnother(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		named, other := serve(t, "unix", r.Temp+"/named"), serve(t, "unix", r.Temp+"/other")
		flags := "--allow-socket " + named.addr
		script := append([]string{"sh", "-c", `mv -f "$0" "$5" || echo kept; "$@"`, other.addr}, r.self("dial", "unix", named.addr)...)
		r.run(flags, script...).prints("kept\n" + greeting)
		named.wasReached(t, 1)
		other.wasReached(t, 0)
	})
}

func TestNothingIsDeniedWhereNothingListens(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		stale := listen(t, "unix", r.Temp+"/stale").(*net.UnixListener)
		stale.SetUnlinkOnClose(false)
		check(stale.Close())
		fd := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		defer unix.Close(fd)
		port := boundOn(fd, "127.0.0.1:0").(*unix.SockaddrInet4).Port

		r.act("", "dial", "tcp", "127.0.0.1:"+strconv.Itoa(port)).prints("ECONNREFUSED").says("")
		r.act("", "dial", "unix", r.Temp+"/stale").prints("ECONNREFUSED").says("")
		r.act("", "dial", "unix", "@sbx-none-"+strconv.Itoa(os.Getpid())).prints("ECONNREFUSED").says("")
		r.act("", "dial", "unix", r.Temp+"/none").prints("ENOENT").says("")
	})
}

func TestUDP(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		for _, host := range loopbacks() {
			m := openMailbox(t, "udp", host+":0")
			for _, way := range []string{"sendto", "connect", "connect,undo"} {
				for _, flags := range []string{"", "--allow-port " + portOf(m.LocalAddr()), "--allow-host " + m.addr} {
					r.act(flags, "send", way, m.addr).prints("EACCES").says(
						"sbx: denied connect " + m.addr + ": UDP is closed (allow with --allow-localhost)")
				}
				m.holds(t, 0)
				r.act("--allow-localhost", "send", way, m.addr).prints("ok")
				r.act("--net", "send", way, m.addr).prints("ok")
				m.holds(t, 2)
			}
		}
	})
}

func TestDatagramPairReachesOnlyItsPeer(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("it needs a run with no sandbox to compare with")
	}
	eachRig(t, func(t *testing.T, r *rig) {
		m := openMailbox(t, "unixgram", r.Temp+"/log")
		for _, kind := range []int{unix.SOCK_DGRAM, unix.SOCK_RAW} {
			act := append(numbers("pair", kind), m.addr)
			r.act("", act...).prints("3")
			r.act("--net", act...).prints("3")
			r.act("", "dial", "unixgram", m.addr).prints("EACCES")
			m.holds(t, 0)
			r.act(bare, act...).prints("3")
			m.holds(t, 1)
		}
	})
}

func TestOtherKindsOfSocket(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		for _, c := range []struct {
			family, kind, protocol int
			want                   string
		}{
			{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_TCP, "ok"},
			{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE, "ok"},
			{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP, "EPROTONOSUPPORT"},
			{unix.AF_INET6, unix.SOCK_STREAM, unix.IPPROTO_MPTCP, "EPROTONOSUPPORT"},
			{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP, "EPROTONOSUPPORT"},
			{unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_UDPLITE, "EPROTONOSUPPORT"},
			{unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP, "EPROTONOSUPPORT"},
			{unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_UDP, "EPERM"},
			{unix.AF_INET, unix.SOCK_PACKET, 0, "EPERM"},
			{unix.AF_PACKET, unix.SOCK_RAW, 0, "EAFNOSUPPORT"},
			{unix.AF_VSOCK, unix.SOCK_STREAM, 0, "EAFNOSUPPORT"},
			{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_USERSOCK, "EPROTONOSUPPORT"},
		} {
			for _, flags := range []string{"", "--allow-localhost"} {
				r.act(flags, numbers("socket", c.family, c.kind, c.protocol)...).prints(c.want)
			}
		}
		r.act("--net", numbers("socket", unix.AF_VSOCK, unix.SOCK_STREAM, 0)...).prints("EAFNOSUPPORT")
	})
}

func TestOptionsThatLeadAroundThePin(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("it needs a run with no sandbox to compare with")
	}
	eachRig(t, func(_ *testing.T, r *rig) {
		r.act(bare, "unpin").prints(",")
		for _, flags := range []string{"", "--allow-localhost"} {
			r.act(flags, "unpin").prints("lo,lo")
			r.act(flags, numbers("option", unix.AF_INET, unix.SOL_IP, unix.IP_TOS, 4)...).prints("ok")
			r.act(flags, numbers("option", unix.AF_INET, unix.SOL_IP, unix.IP_ADD_MEMBERSHIP, 8)...).prints("EPERM")
			r.act(flags, numbers("option", unix.AF_INET, unix.SOL_IP, unix.IP_OPTIONS, 4)...).prints("EPERM")
			r.act(flags, numbers("option", unix.AF_INET, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 4)...).prints("ENOPROTOOPT")
		}
	})
}

func TestFastOpen(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		s := serve(t, "tcp", "127.0.0.1:0")
		r.act("", "fastopen", s.addr).prints("ENOTSUP ENOTSUP ENOPROTOOPT")
		s.wasReached(t, 0)
		r.act("--net", "fastopen", s.addr).prints(r.act(bare, "fastopen", s.addr).out)
	})
}

// The kernel shares a port only within one user, so this runs as the test's own.
func TestPortOfTheHostsCannotBeShared(t *testing.T) {
	r := newRig(t, currentUser())
	s := serve(t, "tcp4", "127.0.0.1:0", unix.SO_REUSEPORT)
	m := openMailbox(t, "udp4", "127.0.0.1:0")
	check(must(m.PacketConn.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) {
		check(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	}))
	for kind, port := range map[int]string{unix.SOCK_STREAM: s.port, unix.SOCK_DGRAM: portOf(m.LocalAddr())} {
		for _, how := range [][]string{{"127.0.0.1:" + port}, {"0.0.0.0:" + port}, {"0.0.0.0:" + port, "AF_UNSPEC"}} {
			act := append(numbers("share", kind), how...)
			r.act(bare, act...).prints("ok")
			r.act("", act...).prints("EADDRINUSE")
		}
	}
	r.act("", append(numbers("share", unix.SOCK_STREAM), "127.0.0.2:"+s.port)...).prints("ok")
}
