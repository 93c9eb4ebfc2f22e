//go:build linux || darwin

package transform_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

func run(t *testing.T, m transform.Manager, spec transform.CommandSpec, p policy.Policy) (transform.Result, string, error) {
	t.Helper()
	var out strings.Builder
	result, err := mustTransform(t, m, spec, p).Run(t.Context(), nil, &out, &out)
	return result, out.String(), err
}

func busybox() transform.Manager { return transform.Manager{Launcher: transform.Busybox()} }

func TestRunConfines(t *testing.T) {
	for name, launcher := range map[string]transform.Launcher{"busybox": transform.Busybox(), "external": transform.External(sbxtest.Binary(t))} {
		f := newFixture(t)
		result, out, err := run(t, transform.Manager{Launcher: launcher}, shell(f, "env; touch in "+f.Outside+"/new"), policy.Policy{})
		if err != nil || result.ExitCode != 1 || !exists(f.Workspace+"/in") || exists(f.Outside+"/new") {
			t.Errorf("%s: %+v, %v\n%s", name, result, err, out)
		}
		if strings.Contains(out, "CANARY") || strings.Contains(out, "sbx: ") || strings.Contains(out, "SBX_BUSYBOX") {
			t.Errorf("%s: the output has more than the command should know:\n%s", name, out)
		}
		want := []string{"--write", f.Outside + "/new"}
		if runtime.GOOS == "linux" && (len(result.Denials) != 1 || !slices.Equal(result.Denials[0].Allow, want)) {
			t.Errorf("%s: denials %+v", name, result.Denials)
		}
	}
}

func TestRunTellsSbxFromTheCommand(t *testing.T) {
	f := newFixture(t)
	full := policy.Policy{Mode: policy.FullAccess}
	for name, c := range map[string]struct {
		transform.Manager
		policy.Policy
	}{"confined": {busybox(), policy.Policy{}}, "bare": {busybox(), full}, "supervised": {transform.Manager{Launcher: transform.Busybox(), Supervise: true}, full}} {
		for _, status := range []int{0, 1, 65, 71, 124, 125, 126, 127} {
			// The command tries to write a report of its own.
			script := fmt.Sprintf(`(echo '{"error":"fake","timed_out":true}' >&3) 2>/dev/null && echo inherited; echo "$SBX_BUSYBOX"; exit %d`, status)
			if result, out, err := run(t, c.Manager, shell(f, script), c.Policy); err != nil || result.ExitCode != status || result.TimedOut || out != "\n" {
				t.Errorf("%s, exit %d: %+v, %v, %q", name, status, result, err, out)
			}
		}
		if result, _, err := run(t, c.Manager, shell(f, "kill -KILL $$"), c.Policy); err != nil || result.ExitCode != 137 {
			t.Errorf("%s, killed: %+v, %v", name, result, err)
		}
		spec := shell(f, "exec sleep 60")
		spec.Timeout = 50 * time.Millisecond
		if result, _, err := run(t, c.Manager, spec, c.Policy); err != nil || result.ExitCode != 124 || !result.TimedOut {
			t.Errorf("%s, timeout: %+v, %v", name, result, err)
		}
		for program, want := range map[string]error{"no-such-program": transform.ErrNotFound, f.Outside + "/f": transform.ErrNotExecutable} {
			spec.Program, spec.Timeout = program, 0
			if result, _, err := run(t, c.Manager, spec, c.Policy); !errors.Is(err, want) || errors.Is(err, transform.ErrRefused) || result.ExitCode < 126 {
				t.Errorf("%s, %s: %+v, %v", name, program, result, err)
			}
		}
	}
}

func TestRunReportsRefusal(t *testing.T) {
	f := newFixture(t)
	f.Symlink(f.Outside, f.Workspace+"/link") // only the helper follows it
	result, out, err := run(t, busybox(), shell(f, "touch ran"), policy.Policy{Write: []string{"link"}})
	if !errors.Is(err, transform.ErrRefused) || !errors.Is(err, transform.ErrInvalidPolicy) || result.ExitCode != 125 || out != "" {
		t.Errorf("planted link: %+v, %v, %q", result, err, out)
	}
	if _, _, err = run(t, busybox(), shell(f, "touch ran"), policy.Policy{Mode: policy.FullAccess, DenyCommands: []string{"sh *"}}); !errors.Is(err, transform.ErrRefused) {
		t.Errorf("deny_command under full-access: %v", err)
	}
	if _, _, err = run(t, transform.Manager{Launcher: transform.External("true")}, shell(f, "touch ran"), policy.Policy{}); !errors.Is(err, transform.ErrRefused) {
		t.Errorf("a program that is no helper: %v", err)
	}
	if exists(f.Workspace + "/ran") {
		t.Error("the command ran")
	}
}

func TestCommandKeepsTimeoutWithoutHelper(t *testing.T) {
	p := policy.Policy{Mode: policy.FullAccess, Limits: policy.Limits{Timeout: 200 * time.Millisecond}}
	cmd := mustTransform(t, transform.Manager{}, shell(newFixture(t), "exec sleep 60"), p).Command(t.Context())
	if err := cmd.Run(); err == nil || cmd.ProcessState != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("got %v", err)
	}
}

func TestCancelEndsTheTree(t *testing.T) {
	env := mustTransform(t, busybox(), shell(newFixture(t), "trap 'echo term; exit 3' TERM; sleep 60 & echo $!; wait"), policy.Policy{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reader, writer := io.Pipe()
	var lines []string
	var reading sync.WaitGroup
	reading.Go(func() {
		for s := bufio.NewScanner(reader); s.Scan(); cancel() {
			lines = append(lines, s.Text())
		}
	})
	result, err := env.Run(ctx, nil, writer, nil)
	_ = writer.Close()
	reading.Wait()
	if !errors.Is(err, context.Canceled) || result.ExitCode != 3 || len(lines) != 2 || lines[1] != "term" {
		t.Fatalf("%+v, %v, %q", result, err, lines)
	}
	// On macOS launchd reaps it, a moment later.
	pid, _ := strconv.Atoi(lines[0])
	for end := time.Now().Add(10 * time.Second); syscall.Kill(pid, 0) != syscall.ESRCH; time.Sleep(time.Millisecond) {
		if runtime.GOOS == "linux" || time.Now().After(end) {
			t.Fatalf("process %d still runs", pid)
		}
	}
}

func TestConcurrentRuns(t *testing.T) {
	f, m := newFixture(t), busybox()
	spec, p := shell(f, `exit "$0"`), policy.Policy{Env: []string{"A=1"}}
	var all sync.WaitGroup
	for status := range 16 {
		all.Go(func() {
			own := spec
			own.Args = append(slices.Clone(spec.Args), strconv.Itoa(status))
			env, err := m.Transform(own, p, f.Workspace)
			result, err2 := env.Run(t.Context(), nil, nil, nil)
			if err != nil || err2 != nil || result.ExitCode != status {
				t.Errorf("want %d: %+v, %v, %v", status, result, err, err2)
			}
		})
	}
	all.Wait()
}

// The mock stands for sandbox-exec: it fails as told, or runs what follows "--".
func TestBareRunTellsSandboxExecFromTheCommand(t *testing.T) {
	f := newFixture(t)
	const passes = `while [ "$1" != -- ]; do shift; done; shift; `
	for i, c := range []struct {
		mock, script string
		want         int
	}{
		{passes + `exec "$@"`, `touch "$TMPDIR/a" && exit 65`, 65},
		{passes + `exec "$@"`, "exit 71", 71},
		{"echo 'sandbox-exec: unbound variable' >&2; exit 65", "", 125},
		{"echo 'sandbox-exec: sandbox_apply: Operation not permitted' >&2; exit 71", "", 125},
		{passes + `[ "$1" = sh ] && exec "$@"; echo "sandbox-exec: execvp() of '$1' failed" >&2; exit 71`, "exit 71", 71},
	} {
		env := mustTransform(t, transform.Manager{OS: "darwin"}, shell(f, c.script), policy.Policy{Mode: policy.ReadOnly})
		env.Program = f.Outside + "/mock" + strconv.Itoa(i)
		if err := os.WriteFile(env.Program, []byte("#!/bin/sh\n"+c.mock), 0o755); err != nil {
			t.Fatal(err)
		}
		result, err := env.Run(t.Context(), nil, nil, nil)
		if result.ExitCode != c.want || errors.Is(err, transform.ErrRefused) != (c.want == 125) || exists(env.Scratch) {
			t.Errorf("%s: %+v, %v", c.mock, result, err)
		}
	}
}
