package nettest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "act" {
		os.Exit(perform(os.Args[2], os.Args[3:]))
	}
	os.Exit(sbxtest.Main(m))
}

// perform runs an act, and prints its result or the name of its errno.
func perform(name string, args []string) int {
	text, err := acts[name](args)
	if err != nil {
		fmt.Println(outcome(err))
		return 1
	}
	fmt.Println(text)
	return 0
}

func outcome(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return unix.ErrnoName(errno)
	} else if err != nil {
		return err.Error()
	}
	return "ok"
}

// must is for an act's set-up, whose failure is not the result under test.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// rig runs commands for one test, as one user.
type rig struct {
	*sbxtest.Fixture
	t testing.TB
	// env is added to the environment of what it starts.
	env []string
}

func newRig(t testing.TB, user sbxtest.User) *rig {
	return &rig{Fixture: sbxtest.New(t, user, sbxtest.Apart), t: t}
}

func eachRig(t *testing.T, body func(t *testing.T, r *rig)) {
	t.Helper()
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) { body(t, newRig(t, user)) })
}

// bare stands for no sandbox, in place of flags.
const bare = "bare"

// command prepares argv to run under flags. The timeout turns a hang into a failure.
func (r *rig) command(flags string, argv ...string) *exec.Cmd {
	var grants []string
	if !strings.Contains(flags, "read-only") {
		grants = []string{"--write", "/tmp"} // the fixture's sockets are there
	}
	cmd := r.Sbx(slices.Concat([]string{"run", "--timeout", "120s"}, grants, strings.Fields(flags), []string{"--"}, argv)...)
	if flags == bare {
		cmd = r.Command(argv[0], argv[1:]...)
	}
	cmd.Env = append(cmd.Env, r.env...)
	return cmd
}

func (r *rig) self(act ...string) []string {
	return append([]string{sbxtest.Self(r.t), "act"}, act...)
}

type result struct {
	t              testing.TB
	what, out, err string
	status         int
}

func (r *rig) run(flags string, argv ...string) result {
	r.t.Helper()
	return r.finish(r.command(flags, argv...))
}

func (r *rig) finish(cmd *exec.Cmd) result {
	r.t.Helper()
	var out, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		r.t.Fatal(err)
	}
	return result{r.t, strings.Join(cmd.Args[1:], " "), strings.TrimSpace(out.String()), strings.TrimSpace(stderr.String()), cmd.ProcessState.ExitCode()}
}

func (r *rig) act(flags string, act ...string) result {
	r.t.Helper()
	return r.run(flags, r.self(act...)...)
}

func (res result) prints(want string) result {
	res.t.Helper()
	if res.out != want {
		res.t.Errorf("%s\nprinted %q, want %q (status %d)\n%s", res.what, res.out, want, res.status, res.err)
	}
	return res
}

// says checks all that went to stderr.
func (res result) says(want string) {
	res.t.Helper()
	if res.err != want {
		res.t.Errorf("%s\nsaid %q\nwant %q", res.what, res.err, want)
	}
}

// tool returns a program that the rig's user can run, or else see sbxtest.Lacks.
func (r *rig) tool(name string, probe ...string) string {
	r.t.Helper()
	found, _ := exec.LookPath(name)
	for _, path := range []string{"/usr/bin/" + name, found} {
		if path != "" && r.command(bare, append([]string{path}, probe...)...).Run() == nil {
			return path
		}
	}
	inTestersHome := strings.HasPrefix(found, os.Getenv("HOME")+"/")
	if inTestersHome && r.User != currentUser() && (name == "rustc" || name == "cargo") {
		r.t.Skipf("rustup has installed %s for another user", name)
	}
	sbxtest.Lacks(r.t, name, errors.New("this user cannot run it"))
	return ""
}

const greeting = "hello"

// service is a server of the host's that greets its clients.
type service struct {
	addr, port string
	hits       atomic.Int32
}

func greet(l net.Listener, hits *atomic.Int32) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		hits.Add(1)
		_, _ = io.WriteString(conn, greeting)
		_ = conn.Close()
	}
}

// listen makes a listener that ends with the test, and that every user may reach.
func listen(t testing.TB, network, addr string, options ...int) net.Listener {
	t.Helper()
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			for _, option := range options {
				check(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, 1))
			}
		})
	}}
	l, err := config.Listen(t.Context(), network, addr)
	if err == nil && addr[0] == '/' {
		err = os.Chmod(addr, 0o777)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func serve(t testing.TB, network, addr string, options ...int) *service {
	t.Helper()
	l := listen(t, network, addr, options...)
	s := &service{addr: l.Addr().String(), port: portOf(l.Addr())}
	go greet(l, &s.hits)
	return s
}

func (s *service) wasReached(t testing.TB, want int32) {
	t.Helper()
	if got := s.hits.Load(); got != want {
		t.Errorf("%s was reached %d times, want %d", s.addr, got, want)
	}
}

func portOf(addr net.Addr) string {
	_, port, _ := net.SplitHostPort(addr.String())
	return port
}

// mailbox is a datagram socket of the host's.
type mailbox struct {
	net.PacketConn
	addr string
}

func openMailbox(t testing.TB, network, addr string) mailbox {
	t.Helper()
	conn, err := net.ListenPacket(network, addr)
	if err == nil && addr[0] == '/' {
		err = os.Chmod(addr, 0o777)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return mailbox{conn, conn.LocalAddr().String()}
}

// holds checks how many datagrams came since the last check. Local delivery is
// part of the send, so there is nothing to wait for.
func (m mailbox) holds(t testing.TB, want int) {
	t.Helper()
	got := 0
	check(must(m.PacketConn.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) {
		for ; ; got++ {
			if _, err := unix.Read(int(fd), make([]byte, 512)); err != nil {
				return
			}
		}
	}))
	if got != want {
		t.Errorf("%s got %d datagrams, want %d", m.addr, got, want)
	}
}

// loopbacks are the loopback addresses that this machine has.
func loopbacks() []string {
	l, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		return []string{"127.0.0.1"}
	}
	_ = l.Close()
	return []string{"127.0.0.1", "[::1]"}
}

// isolate moves the test's goroutine, and all that it starts, to a network
// namespace of its own. The thread ends with the test.
func (r *rig) isolate() {
	r.t.Helper()
	sbxtest.Binary(r.t)
	sbxtest.Need(r.t, "ip")
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		r.t.Skipf("no namespace can be made: %v", err)
	}
	check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	ip(r.t, "link set lo up")
}

// replace covers a file of the system's for a test that is isolated.
func (r *rig) replace(path, content string) {
	r.t.Helper()
	own := r.Outside + "/" + filepath.Base(path)
	r.WriteFile(own, content)
	if err := unix.Mount(own, path, "", unix.MS_BIND, ""); err != nil {
		r.t.Skipf("cover %s: %v", path, err)
	}
}

func ip(t testing.TB, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if out, err := exec.Command("ip", strings.Fields(line)...).CombinedOutput(); err != nil {
			t.Skipf("ip %s: %v: %s", line, err, out)
		}
	}
}
