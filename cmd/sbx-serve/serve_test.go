//go:build linux || darwin

package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

func TestMain(m *testing.M) {
	if os.Args[0] == "sbx-serve" {
		main()
		return
	}
	os.Exit(sbxtest.Main(m))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type arguments = map[string]any

type client struct {
	*mcp.ClientSession
	t testing.TB
}

// connect runs sbx serve, with this binary as its server.
func connect(t testing.TB, f *sbxtest.Fixture, version string, options *mcp.ClientOptions, flags ...string) client {
	return connectTo(t, f.Sbx(append([]string{"serve"}, flags...)...), version, options)
}

func connectTo(t testing.TB, cmd *exec.Cmd, version string, options *mcp.ClientOptions) client {
	if err := os.Symlink(sbxtest.Self(t), filepath.Dir(sbxtest.Binary(t))+"/sbx-serve"); !os.IsExist(err) {
		check(t, err)
	}
	cmd.Stderr, cmd.Cancel = os.Stderr, nil
	s, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: version})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return client{s, t}
}

func (c client) call(tool string, in arguments) (text string, failed bool) {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: in})
	check(c.t, err)
	return result.Content[0].(*mcp.TextContent).Text, result.IsError
}

func (c client) exec(command string) (r session.Result) {
	c.t.Helper()
	text, failed := c.call("exec", arguments{"command": command})
	if failed {
		c.t.Fatal(text)
	}
	check(c.t, json.Unmarshal([]byte(text), &r))
	return r
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(20 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("never happened:", what)
		}
	}
}

func TestTools(t *testing.T) {
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) {
		f := sbxtest.New(t, user, sbxtest.Apart)
		c := connect(t, f, "", nil, "--env", "A=b", "--deny-write", "kept")
		if text, failed := c.call("write_file", arguments{"path": "d/f", "content": "é"}); failed {
			t.Fatal(text)
		}
		if text, _ := c.call("read_file", arguments{"path": "d/f"}); text != "é" {
			t.Error(text)
		}
		r := c.exec(`cat; echo $A; env | grep SBX_SERVE; echo >kept`)
		if r.Stdout != "b\n" || r.ExitCode == 0 || runtime.GOOS == "linux" && len(r.Denials) != 1 {
			t.Errorf("%+v", r)
		}
		for tool, in := range map[string]arguments{"read_file": {"path": f.Home + "/.ssh/id_test"}, "write_file": {"path": f.Outside + "/f", "content": ""}} {
			if text, failed := c.call(tool, in); !failed || runtime.GOOS == "linux" && !strings.Contains(text, `"denials"`) {
				t.Errorf("%s: %s", tool, text)
			}
		}
		if text, failed := c.call("exec", arguments{"command": "true", "policy": "full-access"}); !failed {
			t.Errorf("an argument for the policy: %s", text)
		}
	})
}

var versions = []string{"2025-06-18", roundTripsSince}

func TestCancellationAndHangUpEndTheTree(t *testing.T) {
	willing := &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) { return nil, nil }}
	for i, options := range []*mcp.ClientOptions{nil, willing} {
		f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
		c := connect(t, f, versions[i], options)
		ctx, cancel := context.WithCancel(t.Context())
		go c.CallTool(ctx, &mcp.CallToolParams{Name: "exec", Arguments: arguments{"command": "sleep 600 & echo $! >pid; wait", "timeout_seconds": 600}}) //nolint:errcheck // it is cancelled
		pid := awaitPid(t, f)
		cancel()
		eventually(t, "the end after a cancellation", func() bool { return syscall.Kill(pid, 0) != nil })
		if r := c.exec("rm pid; echo on"); r.Stdout != "on\n" {
			t.Errorf("%+v", r)
		}

		server := f.Sbx("serve")
		input, err := server.StdinPipe()
		check(t, err)
		check(t, server.Start())
		_, err = input.Write([]byte(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"exec","arguments":{"command":"sleep 600 & echo $! >pid; wait","timeout_seconds":600}}}
`))
		check(t, err)
		pid = awaitPid(t, f)
		check(t, input.Close())
		eventually(t, "the end after a hang-up", func() bool { return syscall.Kill(pid, 0) != nil })
		check(t, server.Wait())
	}
}

func awaitPid(t *testing.T, f *sbxtest.Fixture) (pid int) {
	eventually(t, "the start", func() bool {
		text, _ := os.ReadFile(f.Workspace + "/pid")
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	return pid
}

func TestElicitation(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux holds a call")
	}
	for _, version := range versions {
		f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
		var asked atomic.Int32
		c := connect(t, f, version, &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if asked.Add(1); strings.Contains(r.Params.Message, f.Outside+"/yes") {
				return &mcp.ElicitResult{Action: "accept", Content: arguments{}}, nil
			}
			return &mcp.ElicitResult{Action: "decline"}, nil
		}}, "--ask", "--env", "O="+f.Outside)
		r := c.exec(`echo once >>log; echo >$O/yes; echo >$O/no; cat log; ls $O`)
		if r.Stdout != "once\nf\nyes\n" || asked.Load() != 2 {
			t.Errorf("%s: %d questions, %+v", version, asked.Load(), r)
		}
	}
}

func TestWithoutElicitationQuestionsArePending(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("no sandbox can answer a question")
	}
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	f.WriteFile(f.Outside+"/c.toml", `ask_command = ["echo *"]`)
	c := connect(t, f, "", nil, "--config", f.Outside+"/c.toml")
	done := make(chan *mcp.CallToolResult)
	go func() {
		result, _ := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "exec", Arguments: arguments{"command": "echo ran"}})
		done <- result
	}()
	var line []byte
	eventually(t, "a question", func() bool {
		line, _ = f.Sbx("pending").Output()
		return strings.Contains(string(line), "echo ran")
	})
	check(t, f.Sbx("approve", strings.Fields(string(line))[0]).Run())
	if result := <-done; result == nil || result.StructuredContent.(arguments)["stdout"] != "ran\n" {
		t.Errorf("%+v", result)
	}
}

// BenchmarkExec reports median times to run the shell text "true". The ways take
// turns, so that a change of load falls on all alike, and each starts after a
// pause, as an agent's commands do. burst is the library with no pause.
func BenchmarkExec(b *testing.B) {
	const pause = 20 * time.Millisecond
	f := sbxtest.New(b, sbxtest.Users()[0], sbxtest.Apart)
	s, err := session.New(b.Context(), session.Options{Launcher: transform.External(sbxtest.Binary(b)), Workspace: f.Workspace, Env: f.Command("").Env})
	check(b, err)
	defer func() { check(b, s.Stop()) }()
	c := connect(b, f, "", nil)
	library := func() {
		if r, err := s.Exec(b.Context(), session.Command{Text: "true"}); err != nil || r.ExitCode != 0 {
			b.Fatal(r, err)
		}
	}
	ways := map[string]func(){"library": library, "serve": func() { c.exec("true") }}
	bwrap, _ := exec.LookPath("bwrap")
	for name, argv := range map[string][]string{
		"bare": {"/bin/sh", "-c", "true"},
		"run":  {sbxtest.Binary(b), "run", "-c", "true"},
		"bwrap": {bwrap, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", f.Workspace, f.Workspace,
			"--unshare-all", "--die-with-parent", "/bin/sh", "-c", "true"},
	} {
		run := func() ([]byte, error) { return f.Command(argv[0], argv[1:]...).CombinedOutput() }
		if out, err := run(); err != nil {
			b.Logf("%s is left out: %v %s", name, err, out)
			continue
		}
		ways[name] = func() {
			_, err := run()
			check(b, err)
		}
	}
	times := map[string][]time.Duration{}
	measure := func(name string, way func()) {
		began := time.Now()
		way()
		times[name] = append(times[name], time.Since(began))
	}
	for b.Loop() {
		for name, way := range ways {
			time.Sleep(pause)
			measure(name, way)
		}
	}
	for range b.N {
		measure("burst", library)
	}
	b.ReportMetric(0, "ns/op")
	for name, all := range times {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds()*1000, name+"-ms")
	}
}
