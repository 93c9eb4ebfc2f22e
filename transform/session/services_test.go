//go:build linux || darwin

package session_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

func needLinux(t *testing.T) {
	if !linux {
		t.Skip("only Linux tells a service from the host's programs")
	}
}

// hostServer listens outside the sandbox.
func hostServer(t *testing.T, port uint16) uint16 {
	t.Helper()
	needLinux(t)
	listener, err := net.Listen("tcp4", fmt.Sprint("127.0.0.1:", port))
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go greet(listener, "host") //nolint:errcheck // it ends with the listener
	return listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

// freePort keeps the port bound, so that the kernel gives it to no other test.
// Nothing listens there, so a server that asks for it by number can have it.
func freePort(t *testing.T) uint16 {
	needLinux(t)
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	check(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	check(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	check(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(fd)
	check(t, err)
	return uint16(address.(*syscall.SockaddrInet4).Port)
}

func service(self string, port uint16) policy.Service {
	return policy.Service{Name: "web", Port: port, Command: fmt.Sprintf("echo $$ >service; sleep 0.2; exec %s listen %d", self, port)}
}

func TestServiceIsReachedAndNothingElse(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("services cannot be reached from inside another sbx")
	}
	f, self, port := newFixture(t), sbxtest.Self(t), freePort(t)
	other := hostServer(t, 0)
	s := open(t, options(t, f, policy.Policy{Services: []policy.Service{service(self, port)}}))
	fetch := func(port uint16) string { return fmt.Sprint(self, " fetch ", port) }
	if r := run(t, s, fetch(port)); r.Stdout != "service" || len(r.Denials) != 0 {
		t.Fatalf("%+v", r)
	}
	if r := run(t, s, fetch(other)); r.Stdout != "" || len(r.Denials) != 1 {
		t.Errorf("the host's port: %+v", r)
	}
	// The host takes the port over while a command is running.
	done := make(chan session.Result)
	go func() {
		r, _ := s.Exec(t.Context(), session.Command{Text: fetch(port) + "; echo $$ >first; until [ -e go ]; do sleep 0.05; done; " + fetch(port)})
		done <- r
	}()
	pidIn(t, f.Workspace+"/first")
	check(t, syscall.Kill(pidIn(t, f.Workspace+"/service"), syscall.SIGKILL))
	eventually(t, "a notice", func() bool { return strings.Contains(run(t, s, "false").Notice, `"web" has ended (status 137`) })
	hostServer(t, port)
	f.WriteFile(f.Workspace+"/go", "")
	if r := <-done; r.Stdout != "service" || len(r.Denials) != 1 {
		t.Errorf("the running command: %+v", r)
	}
	if r := run(t, s, fetch(port)); r.Stdout != "" || len(r.Denials) != 1 {
		t.Errorf("a later command: %+v", r)
	}
}

func TestAHostProgramDoesNotAnswerForAService(t *testing.T) {
	f, port := newFixture(t), freePort(t)
	o := options(t, f, policy.Policy{Services: []policy.Service{{Name: "web", Port: port, Command: "echo $$ >service; until [ -e go ]; do sleep 0.05; done; sleep 0.2; echo sorry"}}})
	done := make(chan error)
	go func() {
		_, err := session.New(t.Context(), o)
		done <- err
	}()
	pidIn(t, f.Workspace+"/service")
	hostServer(t, port)
	f.WriteFile(f.Workspace+"/go", "")
	if err := <-done; !errors.Is(err, transform.ErrRefused) || !strings.Contains(err.Error(), "sorry") {
		t.Errorf("taken meanwhile: %v", err)
	}
	if _, err := session.New(t.Context(), o); !errors.Is(err, transform.ErrRefused) || !strings.Contains(err.Error(), "another program holds") {
		t.Errorf("taken before: %v", err)
	}
}

func TestServicesAroundOneRun(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("services cannot be reached from inside another sbx")
	}
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) {
		for _, flag := range []string{"--policy=workspace-write", "--policy=read-only", "--policy=full-access", "--net", "--allow-host=a.test"} {
			f, self, first, second := sbxtest.New(t, user, sbxtest.Apart), sbxtest.Self(t), freePort(t), freePort(t)
			const table = "[[services]]\nname = %q\nport = %d\ncommand = '%s'\n"
			f.WriteFile(f.Outside+"/c.toml", fmt.Sprintf(table, "db", first, fmt.Sprint(self, " listen ", first))+
				fmt.Sprintf(table, "web", second, fmt.Sprint(self, " fetch ", first, " && ", self, " listen ", second)))
			out, err := f.Sbx("run", flag, "--config", f.Outside+"/c.toml", "--", self, "fetch", fmt.Sprint(second)).CombinedOutput()
			if err != nil || string(out) != "service" {
				t.Fatalf("%s: %v: %s", flag, err, out)
			}
			hostServer(t, first) // both are free again
			hostServer(t, second)
		}
	})
}

// host is an agent that is killed in the middle of a command.
func host(port string) error {
	number, _ := strconv.ParseUint(port, 10, 16)
	s, err := session.New(context.Background(), session.Options{
		Launcher: transform.External(os.Getenv("SBX")), Policy: policy.Policy{Services: []policy.Service{service(os.Args[0], uint16(number))}},
	})
	if err == nil {
		_, err = s.Exec(context.Background(), session.Command{Text: `printf $TMPDIR >scratch; (trap '' TERM; sleep 600 & echo $! >orphan); echo $$ >command; sleep 600`})
	}
	return err
}

func TestAKilledHostLeavesNothing(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("services cannot be reached from inside another sbx")
	}
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) {
		f := sbxtest.New(t, user, sbxtest.Apart)
		cmd := f.Command(sbxtest.Self(t), "host", fmt.Sprint(freePort(t)))
		cmd.Env, cmd.Stderr = append(cmd.Env, "SBX="+sbxtest.Binary(t), "TMPDIR="+f.Temp), os.Stderr
		check(t, cmd.Start())
		pids := []int{pidIn(t, f.Workspace+"/service"), pidIn(t, f.Workspace+"/orphan"), pidIn(t, f.Workspace+"/command")}
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", cmd.Process.Pid))
		for _, thread := range threads {
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", cmd.Process.Pid, thread.Name()))
			for child := range strings.FieldsSeq(string(children)) {
				helper, _ := strconv.Atoi(child)
				pids = append(pids, helper)
			}
		}
		check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		for i, pid := range pids {
			eventually(t, fmt.Sprint("the end of process ", i, " of ", pids), func() bool { return !alive(pid) })
		}
		scratch, err := os.ReadFile(f.Workspace + "/scratch")
		check(t, err)
		eventually(t, "the removal of "+string(scratch), func() bool {
			check(t, f.Command(sbxtest.Self(t), "visit", sbxtest.Binary(t)).Run())
			return !exists(string(scratch))
		})
	})
}
