//go:build linux || darwin

package session_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

// roles are what this binary does when one is its first argument.
var roles = map[string]func(arg string) error{
	"listen": func(port string) error {
		listener, err := net.Listen("tcp4", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return greet(listener, "service")
	},
	"fetch": func(port string) error {
		conn, err := net.Dial("tcp4", "127.0.0.1:"+port)
		if err == nil {
			_, err = io.Copy(os.Stdout, conn)
		}
		return err
	},
	"host": host,
	"visit": func(sbx string) error {
		s, err := session.New(context.Background(), session.Options{Launcher: transform.External(sbx)})
		if err != nil {
			return err
		}
		return s.Stop()
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) != 3 || roles[os.Args[1]] == nil {
		os.Exit(sbxtest.Main(m))
	}
	if err := roles[os.Args[1]](os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func greet(listener net.Listener, greeting string) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		_, _ = io.WriteString(conn, greeting)
		_ = conn.Close()
	}
}

func newFixture(t *testing.T) *sbxtest.Fixture {
	return sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
}

func options(t *testing.T, f *sbxtest.Fixture, p policy.Policy) session.Options {
	return session.Options{
		Launcher: transform.External(sbxtest.Binary(t)), Policy: p, Workspace: f.Workspace,
		Env: []string{"HOME=" + f.Home, "PATH=" + os.Getenv("PATH")},
	}
}

func open(t *testing.T, o session.Options) *session.Session {
	t.Helper()
	s, err := session.New(t.Context(), o)
	check(t, err)
	t.Cleanup(func() { check(t, s.Stop()) })
	return s
}

func run(t *testing.T, s *session.Session, text string) session.Result {
	t.Helper()
	r, err := s.Exec(t.Context(), session.Command{Text: text, Timeout: 5 * time.Minute})
	check(t, err)
	return r
}

func expect(t *testing.T, s *session.Session, text, stdout string) {
	t.Helper()
	if r := run(t, s, text); r.ExitCode != 0 || r.Stdout != stdout {
		t.Fatalf("%s: got %+v, want %q", text, r, stdout)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("never happened:", what)
		}
	}
}

// pidIn waits for a command to write a process id.
func pidIn(t *testing.T, file string) (pid int) {
	t.Helper()
	eventually(t, "an id in "+file, func() bool {
		text, _ := os.ReadFile(file)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	return pid
}

// alive does not count a zombie, which a container's first process may never reap.
func alive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
