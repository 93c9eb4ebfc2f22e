//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// commands are described at the top of script_test.go.
var commands = map[string]func(ts *testscript.TestScript, negated bool, args []string){
	"status":  command(2, cmdStatus),
	"refused": command(2, cmdRefused),
	"start":   command(2, cmdStart),
	"signal":  command(2, cmdSignal),
	"send":    command(2, cmdSend),
	"expect":  command(2, cmdExpect),
	"finish":  command(2, cmdFinish),
	"await":   command(1, cmdAwait),
	"gone":    command(1, cmdGone),
}

// command makes one that takes no "!", and at least the given number of arguments.
func command(least int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least {
			ts.Fatalf("this command takes no !, and at least %d arguments", least)
		}
		run(ts, args)
	}
}

// patience bounds every wait. Only a failing script uses it up.
const patience = 30 * time.Second

func eventually(holds func() bool) bool {
	for end := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

func wantStatus(ts *testscript.TestScript, want string, err error) {
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok {
		ts.Check(err)
	} else if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		got = 128 + int(status.Signal())
	} else {
		got = status.ExitStatus()
	}
	if strconv.Itoa(got) != want {
		ts.Fatalf("exit status %d, want %s", got, want)
	}
}

func cmdStatus(ts *testscript.TestScript, args []string) {
	wantStatus(ts, args[0], ts.Exec(args[1], args[2:]...))
}

func cmdRefused(ts *testscript.TestScript, args []string) {
	wantStatus(ts, "125", ts.Exec(args[1], args[2:]...))
	line := ts.ReadFile("stderr")
	if !regexp.MustCompile(`\Asbx: .+\n\z`).MatchString(line) || !regexp.MustCompile(args[0]).MatchString(line) || ts.ReadFile("stdout") != "" {
		ts.Fatalf("want only one line from sbx, which matches %#q", args[0])
	}
	if _, err := os.Lstat(ts.MkAbs("ran")); err == nil {
		ts.Fatalf("the command ran")
	}
}

func cmdAwait(ts *testscript.TestScript, args []string) {
	if !eventually(func() bool {
		info, err := os.Stat(ts.MkAbs(args[0]))
		return err == nil && info.Size() > 0
	}) {
		ts.Fatalf("%s is still missing or empty", args[0])
	}
}

func cmdGone(ts *testscript.TestScript, args []string) {
	pid, err := strconv.Atoi(strings.TrimSpace(ts.ReadFile(args[len(args)-1])))
	ts.Check(err)
	ended := func() bool {
		// An orphan stays a zombie where the first process reaps nothing.
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return unix.Kill(pid, 0) == unix.ESRCH || strings.Contains(string(stat), ") Z ")
	}
	if !ended() && (args[0] != "-soon" || !eventually(ended)) {
		ts.Fatalf("process %d still runs", pid)
	}
}

type jobsKey struct{}

type jobs struct {
	env   []string
	named map[string]*job
}

// job is a program that runs beside its script.
type job struct {
	cmd      *exec.Cmd
	terminal *os.File
	done     chan struct{}
	err      error

	mu      sync.Mutex
	output  []byte
	matched int
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.output = append(j.output, p...)
	return len(p), nil
}

func (j *job) text() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return string(j.output)
}

func (j *job) ends(within time.Duration) bool {
	select {
	case <-j.done:
		return true
	case <-time.After(within):
		return false
	}
}

func findJob(ts *testscript.TestScript, name string) *job {
	j := ts.Value(jobsKey{}).(*jobs).named[name]
	if j == nil {
		ts.Fatalf("no job is named %s", name)
	}
	return j
}

func cmdStart(ts *testscript.TestScript, args []string) {
	all, onTerminal := ts.Value(jobsKey{}).(*jobs), args[0] == "-pty"
	if onTerminal {
		args = args[1:]
	}
	j := &job{cmd: exec.Command(args[1], args[2:]...), done: make(chan struct{})}
	j.cmd.Dir, j.cmd.Env = ts.MkAbs("."), all.env
	var output *os.File
	var err error
	if onTerminal {
		j.terminal, err = pty.Start(j.cmd)
		output = j.terminal
	} else {
		var input *os.File
		output, input, err = os.Pipe()
		ts.Check(err)
		defer input.Close()
		j.cmd.Stdout, j.cmd.Stderr = input, input
		err = j.cmd.Start()
	}
	ts.Check(err)
	go func() {
		_, _ = io.Copy(j, output) // a terminal ends with EIO
		j.err = j.cmd.Wait()
		close(j.done)
	}()
	ts.Defer(func() {
		for _, signal := range []os.Signal{unix.SIGTERM, unix.SIGKILL} {
			_ = j.cmd.Process.Signal(signal) // it may have ended
			if j.ends(3 * time.Second) {
				break
			}
		}
		_ = output.Close()
	})
	all.named[args[0]] = j
	ts.Setenv(args[0], strconv.Itoa(j.cmd.Process.Pid))
}

func cmdSignal(ts *testscript.TestScript, args []string) {
	signal := unix.SignalNum("SIG" + args[1])
	if signal == 0 {
		ts.Fatalf("unknown signal %s", args[1])
	}
	ts.Check(findJob(ts, args[0]).cmd.Process.Signal(signal))
}

func cmdSend(ts *testscript.TestScript, args []string) {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
	ts.Check(err)
	_, err = findJob(ts, args[0]).terminal.WriteString(text)
	ts.Check(err)
}

func cmdExpect(ts *testscript.TestScript, args []string) {
	j, pattern := findJob(ts, args[0]), regexp.MustCompile("(?m)"+args[1])
	var at []int
	if !eventually(func() bool {
		at = pattern.FindStringIndex(j.text()[j.matched:])
		return at != nil
	}) {
		ts.Fatalf("no match for %#q in %q", args[1], j.text()[j.matched:])
	}
	j.matched += at[1]
}

func cmdFinish(ts *testscript.TestScript, args []string) {
	j := findJob(ts, args[0])
	ended := j.ends(patience)
	_, _ = io.WriteString(ts.Stdout(), j.text())
	if !ended {
		ts.Fatalf("%s still runs, or has left a process that holds its output", args[0])
	}
	wantStatus(ts, args[1], j.err)
}
