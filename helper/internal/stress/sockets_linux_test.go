package stress

import (
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

func init() {
	scenarios["inherited"], scenarios["share-port"], scenarios["link-socket"] = inherited, sharePort, linkSocket
	scenarios["send-to-path"], scenarios["other-family"] = sendToPath, otherFamily
}

func loopback(port int) *unix.SockaddrInet4 {
	return &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}
}

func tcpSocket() int { return value(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)) }

func portOf(fd int) int { return value(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port }

// The broker pins the sockets that it makes, but one can be a standard stream.
func TestInheritedSocketIsPinnedWhenUsed(t *testing.T) {
	r := newRig(t, sbxtest.Users()[0])
	for way, name := range []string{"bind", "listen", "connect"} {
		fd := tcpSocket()
		r.playOn(fd, "inherited", way)
		if device := value(unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX)); device != 1 {
			t.Errorf("after %s it is on device %d", name, device)
		}
	}
}

func inherited(way int) {
	server := tcpSocket()
	if value(unix.GetsockoptInt(server, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX)) != 1 {
		panic("a new socket is not pinned")
	}
	must(unix.Bind(server, loopback(0)))
	must(unix.Listen(server, 1))
	switch way {
	case 0:
		must(unix.Bind(0, loopback(0)))
	case 1:
		must(unix.Listen(0, 1))
	default:
		must(unix.Connect(0, loopback(portOf(server))))
	}
}

func TestInheritedDatagramSocketCannotChooseAPath(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("no sandbox gets a unix datagram socket")
	}
	r := newRig(t, sbxtest.Users()[0])
	defer value(net.ListenPacket("unixgram", r.Workspace+"/host")).Close()
	r.playOn(value(unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)), "send-to-path", 0, "--allow-localhost")
}

func sendToPath(int) {
	want(unix.Sendto(0, []byte("x"), 0, &unix.SockaddrUnix{Name: "host"}), unix.EACCES)
}

func TestInheritedSocketOfAnotherFamilyIsNotConnected(t *testing.T) {
	// With protocol 0 it receives nothing, and the kernel's connect does nothing.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Skipf("no packet socket: %v", err)
	}
	newRig(t, sbxtest.Users()[0]).playOn(fd, "other-family", 0)
}

func otherFamily(int) { want(unix.Connect(0, loopback(0)), unix.EACCES) }

// playOn is play with fd as standard input, and closes fd when the test ends.
func (r rig) playOn(fd int, name string, n int, flags ...string) {
	r.t.Helper()
	cmd, file := r.scenario(name, n, flags...), os.NewFile(uintptr(fd), name)
	r.t.Cleanup(func() { must(file.Close()) })
	cmd.Stdin = file
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "done\n" {
		r.t.Errorf("%v\n%s", err, out)
	}
}

func bindShared(port int) (int, error) {
	fd := tcpSocket()
	must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	return fd, unix.Bind(fd, loopback(port))
}

func TestPortIsNotSharedWithAServerThatStartsLater(t *testing.T) {
	host := value(bindShared(0))
	defer unix.Close(host)
	r := newRig(t, sbxtest.Users()[0])
	j := r.start(r.scenario("share-port", portOf(host)))
	j.awaitPause()
	must(unix.Listen(host, 1))
	j.done()
}

func sharePort(port int) {
	early := value(bindShared(port))
	pause()
	want(unix.Listen(early, 1), unix.EADDRINUSE)
	want(errOf(bindShared(port)), unix.EADDRINUSE)
}

func TestHostsSocketCannotBeGivenAnAllowedName(t *testing.T) {
	r := newRig(t, sbxtest.Users()[0])
	defer value(net.Listen("unix", r.Workspace+"/host")).Close()
	r.play("link-socket", 0, "--allow-socket", r.Workspace+"/named")
}

func linkSocket(int) {
	want(unix.Link("host", "named"), unix.EACCES)
	want(unix.Rename("host", "named"), unix.EACCES)
	must(unix.Link("host", "other"))
}
