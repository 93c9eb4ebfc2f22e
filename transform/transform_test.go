//go:build linux || darwin

package transform_test

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

// TestMain does not call Busybox, so every test also shows that a program which
// was started as the helper does not get this far.
func TestMain(m *testing.M) { os.Exit(sbxtest.Main(m)) }

func newFixture(t testing.TB) *sbxtest.Fixture {
	return sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
}

// shell is a script that starts in the fixture's workspace.
func shell(f *sbxtest.Fixture, script string) transform.CommandSpec {
	return transform.CommandSpec{
		Program: "sh", Args: []string{"-c", script}, Dir: f.Workspace,
		Env: []string{"HOME=" + f.Home, "PATH=" + os.Getenv("PATH"), "API_TOKEN=CANARY"},
	}
}

func mustTransform(t testing.TB, m transform.Manager, spec transform.CommandSpec, p policy.Policy) transform.ExecEnv {
	t.Helper()
	env, err := m.Transform(spec, p, spec.Dir)
	if err != nil {
		t.Fatal(err)
	}
	return env
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestUnconfinedIsUntouched(t *testing.T) {
	spec := shell(newFixture(t), "true")
	spec.Timeout = time.Second
	for _, system := range []string{"linux", "darwin", "windows", "plan9"} {
		for _, mode := range []policy.Mode{policy.FullAccess, policy.ExternalSandbox} {
			got := mustTransform(t, transform.Manager{OS: system, Launcher: transform.Busybox()}, spec, policy.Policy{Mode: mode})
			if want := (transform.ExecEnv{CommandSpec: spec, SandboxType: transform.NoSandbox}); !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: got %+v", system, mode, got)
			}
		}
	}
}

func TestErrors(t *testing.T) {
	f := newFixture(t)
	busybox, ok := transform.Busybox(), shell(f, "true")
	type manager = transform.Manager
	for name, c := range map[string]struct {
		manager
		spec   transform.CommandSpec
		policy policy.Policy
		want   error
		says   string
	}{
		"no launcher":     {manager{OS: "linux"}, ok, policy.Policy{}, transform.ErrMissingExecutable, "Busybox"},
		"missing binary":  {manager{Launcher: transform.External(f.Outside + "/sbx")}, ok, policy.Policy{}, transform.ErrMissingExecutable, "install sbx"},
		"windows":         {manager{OS: "windows", Launcher: busybox}, ok, policy.Policy{Mode: policy.ReadOnly}, transform.ErrUnavailable, "WSL2"},
		"unknown system":  {manager{OS: "plan9", Launcher: busybox}, ok, policy.Policy{}, transform.ErrUnavailable, "plan9"},
		"unknown policy":  {manager{Launcher: busybox}, ok, policy.Policy{Mode: "open"}, transform.ErrInvalidPolicy, "open"},
		"no workspace":    {manager{Launcher: busybox}, transform.CommandSpec{Program: "true", Dir: f.Outside + "/no"}, policy.Policy{}, transform.ErrInvalidPolicy, "does not exist"},
		"no program":      {manager{Launcher: busybox}, transform.CommandSpec{}, policy.Policy{}, transform.ErrCreationFailed, "program"},
		"NUL":             {manager{Launcher: busybox}, shell(f, "a\x00"), policy.Policy{}, transform.ErrCreationFailed, "NUL"},
		"bare allowlist":  {manager{OS: "darwin"}, ok, policy.Policy{AllowHosts: []string{"a.test"}}, transform.ErrInvalidPolicy, "allowlist"},
		"bare limit":      {manager{OS: "darwin"}, ok, policy.Policy{Limits: policy.Limits{Pids: 9}}, transform.ErrInvalidPolicy, "limit"},
		"bare commands":   {manager{OS: "darwin"}, ok, policy.Policy{DenyCommands: []string{"rm *"}}, transform.ErrInvalidPolicy, "deny_command"},
		"unconfined rule": {manager{}, ok, policy.Policy{Mode: policy.FullAccess, DenyCommands: []string{"rm *"}}, transform.ErrMissingExecutable, "deny_command"},
		"unconfined limit": {
			manager{}, ok, policy.Policy{Mode: policy.ExternalSandbox, Limits: policy.Limits{Memory: 1 << 30}}, transform.ErrMissingExecutable, "limit",
		},
		"unconfined audit": {manager{}, ok, policy.Policy{Mode: policy.FullAccess, Audit: "log"}, transform.ErrInvalidPolicy, "audit"},
	} {
		env, err := c.Transform(c.spec, c.policy, c.spec.Dir)
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) || env.Program != "" {
			t.Errorf("%s: got %q, %v", name, env.Program, err)
		}
	}
}

func TestBareSeatbelt(t *testing.T) {
	f := newFixture(t)
	m, spec := transform.Manager{OS: "darwin"}, shell(f, "true")
	env := mustTransform(t, m, spec, policy.Policy{})
	if env.Program != "/usr/bin/sandbox-exec" || env.Args[0] != "-p" || !slices.Equal(env.Args[len(env.Args)-4:], []string{"--", "sh", "-c", "true"}) ||
		!env.SandboxActive || env.SandboxType != transform.Seatbelt || env.Supervised || slices.Contains(env.Env, "API_TOKEN=CANARY") {
		t.Fatalf("got %+v", env)
	}
	if !slices.Contains(env.Env, "GOCACHE="+env.Scratch+"/cache/go-build") || exists(env.Scratch) || exists(f.Home+"/.cache") {
		t.Errorf("without a cache, want one in a scratch folder, and nothing written: %q, %q", env.Scratch, env.Env)
	}

	// Any run under the helper makes the workspace's cache.
	supervised := mustTransform(t, transform.Manager{Launcher: transform.Busybox()}, shell(f, `printf %s "$GOCACHE"`), policy.Policy{})
	cache, err := supervised.Command(t.Context()).Output()
	if env = mustTransform(t, m, spec, policy.Policy{}); err != nil || env.Scratch != "" || !slices.Contains(env.Env, "GOCACHE="+string(cache)) {
		t.Errorf("want the cache %s: %v, %q, %q", cache, err, env.Scratch, env.Env)
	}
}

func BenchmarkTransform(b *testing.B) {
	m, spec := transform.Manager{Launcher: transform.Busybox()}, shell(newFixture(b), "true")
	spec.Env = append(os.Environ(), spec.Env...)
	for b.Loop() {
		mustTransform(b, m, spec, policy.Policy{})
	}
}
