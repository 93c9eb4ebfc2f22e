package nettest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

func init() {
	acts["echo"], acts["outlive"], acts["swap"] = echoDatagrams, outlivePeer, swapSocket
}

func TestOwnUDP(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		for _, host := range loopbacks() {
			for _, flags := range []string{bare, "", "--policy read-only", "--allow-host a.test"} {
				r.act(flags, "echo", host+":0", host).prints("sendto sendmsg write").says("")
			}
			r.act("", "echo", ":0", host).prints("sendto sendmsg write")
		}
	})
}

// echoDatagrams sends in each way to a server of its own, and returns the answers.
func echoDatagrams(a []string) (string, error) {
	server := must(net.ListenPacket("udp", a[0]))
	go func() {
		for buf := make([]byte, 64); ; {
			n, from, err := server.ReadFrom(buf)
			check(err)
			must(server.WriteTo(buf[:n], from))
		}
	}()
	var heard []string
	to := a[1] + ":" + portOf(server.LocalAddr())
	for _, way := range []string{"sendto", "sendmsg", "write"} {
		fd, buf := socketFor(to, unix.SOCK_DGRAM), make([]byte, 64)
		switch way {
		case "sendto":
			check(unix.Sendto(fd, []byte(way), 0, sockaddr(to)))
		case "sendmsg":
			check(unix.Sendmsg(fd, []byte(way), nil, sockaddr(to), 0))
		default:
			check(unix.Connect(fd, sockaddr(to)))
			must(unix.Write(fd, []byte(way)))
		}
		heard = append(heard, string(buf[:must(unix.Read(fd, buf))]))
	}
	return strings.Join(heard, " "), nil
}

// A connected socket sends without the broker, so no service may appear behind it.
func TestConnectedPortCannotBecomeTheHosts(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("it needs a run with no sandbox to compare with")
	}
	r := newRig(t, currentUser())
	for flags, want := range map[string]error{bare: nil, "": unix.EADDRINUSE} {
		cmd := r.command(flags, r.self("outlive")...)
		in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
		check(cmd.Start())
		addr := strings.TrimSpace(must(out.ReadString('\n')))
		if want != nil {
			time.Sleep(2500 * time.Millisecond) // a reservation that is not in use ends within 2 s
		}
		service, err := net.ListenPacket("udp", addr)
		if !errors.Is(err, want) {
			t.Errorf("flags %q: got %v, want %v", flags, err, want)
		}
		if err == nil {
			check(service.Close())
		}
		check(in.Close())
		check(cmd.Wait())
	}
}

// outlivePeer connects to a socket of its own, closes that, and waits for its input to end.
func outlivePeer([]string) (string, error) {
	peer := must(net.ListenPacket("udp", "127.0.0.1:0"))
	client := must(net.Dial("udp", peer.LocalAddr().String()))
	defer client.Close()
	check(peer.Close())
	// The command itself can have the port again.
	check(must(net.ListenPacket("udp", peer.LocalAddr().String())).Close())
	fmt.Println(peer.LocalAddr())
	_, err := io.ReadAll(os.Stdin)
	return "", err
}

func TestRacedSendDoesNotReachTheHost(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		m := openMailbox(t, "udp", "127.0.0.1:0")
		r.act("", "swap", m.addr, "3000").prints("EACCES")
		m.holds(t, 0)
		r.act("--allow-localhost", "swap", m.addr, "0").prints("ok")
		m.holds(t, 1)
	})
}

// swapSocket sends to an address while its descriptor flips between a harmless socket and a UDP one.
func swapSocket(a []string) (string, error) {
	const raced = 200
	udp, stream := socketFor(a[0], unix.SOCK_DGRAM), socketFor(a[0], unix.SOCK_STREAM)
	go func() {
		for {
			check(unix.Dup3(stream, raced, 0))
			check(unix.Dup3(udp, raced, 0))
		}
	}()
	for range number(a[1]) {
		_ = unix.Sendmsg(raced, []byte("x"), nil, sockaddr(a[0]), unix.MSG_NOSIGNAL)
	}
	return "ok", unix.Sendto(udp, []byte("x"), 0, sockaddr(a[0]))
}
