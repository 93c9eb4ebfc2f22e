package nettest

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// The addresses of two network namespaces that a test joins by a cable.
var (
	near = []string{"192.0.2.1", "[2001:db8::1]"}
	far  = []string{"192.0.2.2", "[2001:db8::2]"}
)

// neighbour isolates the test, and gives it another host. It returns a function
// that runs its argument there.
func (r *rig) neighbour() (there func(func())) {
	r.t.Helper()
	r.isolate()
	open := func() *os.File {
		ns := must(os.Open("/proc/thread-self/ns/net"))
		r.t.Cleanup(func() { _ = ns.Close() })
		return ns
	}
	home := open()
	check(unix.Unshare(unix.CLONE_NEWNET))
	other := open()
	there = func(do func()) {
		check(unix.Setns(int(other.Fd()), unix.CLONE_NEWNET))
		defer func() { check(unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)) }()
		do()
	}
	address := func(n int) {
		ip(r.t, fmt.Sprintf("addr add 192.0.2.%d/24 dev wire", n), fmt.Sprintf("addr add 2001:db8::%d/64 dev wire nodad", n),
			fmt.Sprintf("addr add fe80::%d/64 dev wire nodad", n), "link set wire up")
	}
	there(func() {
		ip(r.t, fmt.Sprintf("link add wire type veth peer name wire netns /proc/%d/fd/%d", os.Getpid(), home.Fd()), "link set lo up")
		address(2)
	})
	address(1)
	return there
}

// hold starts a wildcard server under flags, and returns its port.
func (r *rig) hold(flags string) string {
	cmd := r.command(flags, r.self("hold")...)
	in, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	cmd.Cancel = in.Close
	check(cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Wait() })
	return strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n')))
}

func TestServerInsideIsOpenToTheBrowser(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		port := r.hold("")
		for _, host := range loopbacks() {
			r.act(bare, "dial", "tcp", host+":"+port).prints(greeting)
		}
		r.act("", "dial", "tcp", "127.0.0.1:"+port).prints("EACCES") // another run is outside
	})
}

func TestServerInsideIsClosedToOtherHosts(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		there := r.neighbour()
		for flags, want := range map[string]string{"": "ECONNREFUSED", "--allow-localhost": "ECONNREFUSED", "--net": greeting} {
			port := r.hold(flags)
			there(func() {
				for _, host := range append(near, "[fe80::1%wire]") {
					r.act(bare, "dial", "tcp", host+":"+port).prints(want)
				}
			})
		}
		r.act("", "own", "tcp6", "[fe80::1%wire]:0", "[fe80::1%wire]").prints("EADDRNOTAVAIL")
	})
}

func TestOwnServerByTheMachinesAddress(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.neighbour()
		s := serve(t, "tcp", ":0")
		for _, host := range near {
			for _, flags := range []string{"", "--allow-localhost"} {
				r.act(flags, "own", "tcp", ":0", host).prints(greeting)
				r.act(flags, "dial", "tcp", host+":"+s.port).prints("EACCES")
			}
		}
		r.act("", "own", "tcp", near[0]+":0", near[0]).prints(greeting)
		r.act("", "own", "tcp", near[1]+":0", near[1]).prints("ENETUNREACH")
		s.wasReached(t, 0)
	})
}

func TestOtherHostsAreClosed(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		var s *service
		var m mailbox
		r.neighbour()(func() { s, m = serve(t, "tcp", ":0"), openMailbox(t, "udp", ":0") })
		hosts := append(far, "[fe80::2%wire]")
		for _, host := range hosts {
			tcp, udp := host+":"+s.port, host+":"+portOf(m.LocalAddr())
			for _, flags := range []string{"", "--allow-port " + s.port, "--allow-localhost"} {
				r.act(flags, "dial", "tcp", tcp).prints("EACCES")
				r.act(flags, "send", "connect", udp).prints("EACCES")
				if got := r.act(flags, "send", "sendto", udp, "wire"); got.out != "ENETUNREACH" && got.out != "EINVAL" {
					got.prints("EACCES")
				}
			}
		}
		r.act("", "dial", "tcp", far[0]+":"+s.port).says(
			fmt.Sprintf("sbx: denied connect %[1]s: no network (allow with --allow-host %[1]s)", net.JoinHostPort(far[0], s.port)))
		r.act("", "send", "connect", far[0]+":123").says("sbx: denied connect " + far[0] + ":123: UDP is closed (allow with --net)")
		for _, probe := range []string{far[0] + ":0", far[0] + ":80", near[0] + ":443"} {
			r.act("", "send", "connect", probe).prints("EACCES").says("")
		}
		s.wasReached(t, 0)
		m.holds(t, 0)
		for _, host := range hosts {
			r.act("--net", "dial", "tcp", host+":"+s.port).prints(greeting)
			r.act("--net", "send", "sendto", host+":"+portOf(m.LocalAddr()), "wire").prints("ok")
		}
		m.holds(t, len(hosts))
	})
}

func TestPacketInfoCannotChooseTheDevice(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.neighbour()
		for _, host := range loopbacks() {
			m := openMailbox(t, "udp", host+":0")
			r.act("--allow-localhost", "send", "sendto", m.addr, "wire").prints("ok")
			r.act("--allow-localhost", "send", "connect", m.addr, "wire").prints("ok")
			m.holds(t, 2)
		}
	})
}

func TestDNS(t *testing.T) {
	const line = "sbx: denied connect pkg.example.com:443: no network (allow with --allow-host pkg.example.com)"
	for _, server := range []string{"127.0.0.1", "127.0.0.53", near[0]} {
		t.Run(server, func(t *testing.T) {
			eachRig(t, func(t *testing.T, r *rig) {
				r.neighbour()
				m := openMailbox(t, "udp", server+":53")
				r.replace("/etc/resolv.conf", "nameserver "+server+"\nsearch corp.test\noptions timeout:30\n")
				r.replace("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")

				r.act("", "lookup", "pkg.example.com").prints("unresolved").says(line)
				r.act("", "lookup", "localhost").prints("127.0.0.1 ::1").says("")
				r.act("", "lookup", must(os.Hostname())).says("")
				r.act("--allow-host pkg.example.com", "lookup", "pkg.example.com").prints("unresolved").
					says("sbx: denied connect pkg.example.com:443: only the proxy leads out, and the program did not use it")
				m.holds(t, 0)
				r.act("--net", "send", "connect", m.addr).prints("ok")
				m.holds(t, 1)

				getent := r.tool("getent", "--version")
				r.run("--timeout 20s", getent, "ahosts", "pkg.example.com").prints("").says(line)
				if server == near[0] {
					r.run("--timeout 20s --allow-localhost", getent, "ahosts", "pkg.example.com").prints("").says(line)
				}
				m.holds(t, 0)
			})
		})
	}
}
