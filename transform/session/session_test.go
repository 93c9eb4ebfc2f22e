//go:build linux || darwin

package session_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

const linux = runtime.GOOS == "linux"

func TestExec(t *testing.T) {
	f := newFixture(t)
	s := open(t, options(t, f, policy.Policy{}))
	if s.Type() == transform.NoSandbox || s.WorkingDirectory() != f.Workspace {
		t.Errorf("type %s in %s", s.Type(), s.WorkingDirectory())
	}
	if r := run(t, s, "printf 'a\xff'; echo b >&2; exit 125"); r.Stdout != "a\xff" || r.Stderr != "b\n" || r.ExitCode != 125 || r.Notice != "" {
		t.Errorf("a failing command: %+v", r)
	}
	r := run(t, s, "echo x >"+f.Outside+"/new")
	if r.ExitCode == 0 || exists(f.Outside+"/new") || linux && (len(r.Denials) != 1 || r.Denials[0].Target != f.Outside+"/new") {
		t.Errorf("a denied write: %+v", r)
	}
	if r := run(t, s, "echo x >new"); r.ExitCode != 0 || len(r.Denials) != 0 || !exists(f.Workspace+"/new") {
		t.Errorf("the next command: %+v", r)
	}

	f.WriteFile(f.Workspace+"/sub/.env", "A=file\r\nB=file\nAPI_TOKEN=x\n")
	r, err := s.Exec(t.Context(), session.Command{
		Text: `echo "$PWD $A $B $API_TOKEN"; cat`, Dir: "sub", Env: []string{"B=set"}, EnvFiles: []string{"sub/.env"}, Stdin: []byte("in"),
	})
	if err != nil || r.Stdout != f.Workspace+"/sub file set \nin" || !strings.Contains(r.Notice, "API_TOKEN") {
		t.Errorf("folder and variables: %+v, %v", r, err)
	}
	// On a busy machine the time can be up before the command has printed.
	for limit := time.Second; !exists(f.Workspace+"/printed") && limit < time.Minute; limit *= 4 {
		r, err = s.Exec(t.Context(), session.Command{Text: "echo before; echo >printed; sleep 600", Timeout: limit})
	}
	if err != nil || r.ExitCode != 124 || !r.TimedOut || r.Stdout != "before\n" {
		t.Errorf("a timeout: %+v, %v", r, err)
	}
	for _, c := range []session.Command{{Dir: "missing"}, {Env: []string{"A"}}, {Env: []string{"A=\x00"}}, {Timeout: -1}, {Text: strings.Repeat(" ", 1<<17)}} {
		c.Text += "touch " + f.Workspace + "/ran"
		if _, err := s.Exec(t.Context(), c); !errors.Is(err, transform.ErrRefused) || exists(f.Workspace+"/ran") {
			t.Errorf("%.60v: %v", c, err)
		}
	}
}

func TestVariablesHaveNoSayInTheSandbox(t *testing.T) {
	f := newFixture(t)
	s := open(t, options(t, f, policy.Policy{}))
	r, err := s.Exec(t.Context(), session.Command{
		Text: `echo $TMPDIR; cat ` + f.Home + `/.ssh/id_test; echo >$TMPDIR/new`, Env: []string{"TMPDIR=" + f.Outside, "HOME=" + f.Temp},
	})
	if err != nil || r.Stdout != f.Outside+"\n" || exists(f.Outside+"/new") {
		t.Errorf("%+v, %v", r, err)
	}
	f.WriteFile(f.Home+"/.ssh/env", "A=hidden\n")
	if r, err := s.Exec(t.Context(), session.Command{Text: "echo $A", EnvFiles: []string{f.Home + "/.ssh/env"}}); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a hidden env file: %+v, %v", r, err)
	}
}

func TestSecretsStayOutOfArgumentsAndTheLog(t *testing.T) {
	if !linux {
		t.Skip("it reads /proc, and credentials need Linux")
	}
	f := newFixture(t)
	f.WriteFile(f.Workspace+"/.env", "A=from-the-file\n")
	s := open(t, options(t, f, policy.Policy{
		Mode: policy.ReadOnly, Audit: f.Outside + "/log", Env: []string{"KEY=the-bound-value"},
		Credentials: []policy.Credential{{Env: "KEY", Hosts: []string{"a.test"}}},
	}))
	for range 2 { // each command has certificates of its own
		r, err := s.Exec(t.Context(), session.Command{
			Text: `test -s "$SSL_CERT_FILE" && /bin/echo $A $MY_TOKEN && echo $KEY && cat /proc/$PPID/cmdline`,
			Env:  []string{"MY_TOKEN=the-token-value"}, EnvFiles: []string{".env"},
		})
		rest, ok := strings.CutPrefix(r.Stdout, "from-the-file the-token-value\n")
		if err != nil || !ok || !strings.Contains(rest, "--sandbox-policy") || strings.Contains(rest, "-value") || strings.Contains(rest, "from-the-file") {
			t.Fatalf("%+v, %v", r, err)
		}
	}
	if log, _ := os.ReadFile(f.Outside + "/log"); !strings.Contains(string(log), "/echo") || strings.Contains(string(log), "-value") {
		t.Errorf("%s", log)
	}
}

func TestWaitingMakesNothingStale(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{f.Home + "/plain/key", f.Home + "/replaced", f.Home + "/new", f.Workspace + "/sub/f"} {
		f.WriteFile(name, "old")
	}
	s := open(t, options(t, f, policy.Policy{OpenHome: true}))
	for _, c := range []struct {
		change       func() error
		text, stdout string
	}{
		{func() error { return os.Rename(f.Home+"/plain", f.Home+"/.ssh/plain") }, "cat ~/.ssh/plain/key; echo ran", "ran\n"},
		{func() error { return os.Rename(f.Home+"/new", f.Home+"/replaced") }, "cat ~/replaced", "old"},
		{func() error { return os.WriteFile(f.Home+"/later", []byte("later"), 0o600) }, "cat ~/later", "later"},
		{func() error { return os.Rename(f.Home+"/later", f.Home+"/.netrc") }, "cat ~/.netrc; echo ran", "ran\n"},
		{func() error { return os.Mkdir(f.Workspace+"/sub/.git", 0o700) }, "echo >sub/.git/config; ls sub/.git", ""},
		{func() error {
			return errors.Join(os.Rename(f.Workspace, f.Workspace+"-old"), os.Mkdir(f.Workspace, 0o700))
		}, "touch mine; ls", "mine\n"},
	} {
		for range 3 { // the helpers that wait now have seen the state before the change
			expect(t, s, "sleep 0.05", "")
		}
		check(t, c.change())
		expect(t, s, c.text, c.stdout)
	}
}

func TestFiles(t *testing.T) {
	f := newFixture(t)
	o := options(t, f, policy.Policy{DenyCommands: []string{"cat*"}})
	o.MaxFile = 1 << 20
	s, ctx := open(t, o), t.Context()
	content := strings.Repeat("\x00\xff\r\n", o.MaxFile/4)
	for _, name := range []string{"-a/b c/$(x)'\n\xff", "-"} {
		check(t, s.WriteFile(ctx, name, []byte(content)))
		onDisk, _ := os.ReadFile(f.Workspace + "/" + name)
		if got, err := s.ReadFile(ctx, name); err != nil || string(got) != content || string(onDisk) != content {
			t.Errorf("%q: %d bytes, %v", name, len(got), err)
		}
	}
	f.WriteFile(f.Workspace+"/big", content+"x")
	f.Symlink(f.Home+"/.ssh/id_test", f.Workspace+"/secret")
	f.Symlink(f.Outside, f.Workspace+"/out")
	check(t, syscall.Mkfifo(f.Workspace+"/fifo", 0o600))
	for name, want := range map[string]error{"big": session.ErrTooLarge, "secret": fs.ErrPermission, "~/.ssh/id_test": fs.ErrPermission, "none": fs.ErrNotExist, "": fs.ErrInvalid, "fifo": nil, ".": nil} {
		if got, err := s.ReadFile(ctx, name); got != nil || err == nil || want != nil && !errors.Is(err, want) {
			t.Errorf("read %q: %d bytes, %v", name, len(got), err)
		}
	}
	for _, name := range []string{"out/f", "out/dir/f", ".git/hooks/pre-commit", "secret", "~/new"} {
		err := s.WriteFile(ctx, name, []byte("changed"))
		failed, _ := errors.AsType[*session.FileError](err)
		if got, _ := os.ReadFile(f.Workspace + "/" + name); string(got) == "changed" || !errors.Is(err, fs.ErrPermission) || linux && len(failed.Denials) == 0 {
			t.Errorf("write %q: %v", name, err)
		}
	}
}

func TestFilesWhileALinkIsSwapped(t *testing.T) {
	f := newFixture(t)
	s := open(t, options(t, f, policy.Policy{}))
	f.WriteFile(f.Workspace+"/real/id_test", "inside")
	ctx, stop := context.WithCancel(t.Context())
	var swapping sync.WaitGroup
	defer swapping.Wait()
	defer stop()
	swapping.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			_ = os.Symlink([]string{"real", f.Home + "/.ssh"}[i%2], f.Workspace+"/next")
			_ = os.Rename(f.Workspace+"/next", f.Workspace+"/link")
		}
	})
	worked := 0
	for range 40 {
		if got, _ := s.ReadFile(ctx, "link/id_test"); string(got) == sbxtest.Canary {
			t.Fatal("read the secret")
		}
		if s.WriteFile(ctx, "link/id_test", []byte("inside")) == nil {
			worked++
		}
	}
	t.Logf("%d of 40 writes went to the workspace", worked)
	if got, _ := os.ReadFile(f.Home + "/.ssh/id_test"); string(got) != sbxtest.Canary {
		t.Fatal("changed the secret")
	}
}

func TestHundredAtOnce(t *testing.T) {
	f := newFixture(t)
	o := options(t, f, policy.Policy{})
	o.ApproveAll, o.Approvals = true, answering(func(approval.Request) bool { return true })
	s := open(t, o)
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			target := fmt.Sprint(f.Outside, "/", i)
			r, err := s.Exec(t.Context(), session.Command{Text: fmt.Sprintf("echo %d; echo >%s; exit %[1]d", i, target), Timeout: 5 * time.Minute})
			if err != nil || r.Stdout != fmt.Sprintln(i) || r.ExitCode != i || linux && (len(r.Denials) != 1 || r.Denials[0].Target != target) {
				t.Errorf("%d: %+v, %v", i, r, err)
			}
		})
	}
	all.Wait()
}

func TestEndingLeavesNothing(t *testing.T) {
	for _, mode := range []policy.Mode{policy.WorkspaceWrite, policy.FullAccess} {
		for _, want := range []error{context.Canceled, session.ErrStopped} {
			f := newFixture(t)
			s := open(t, options(t, f, policy.Policy{Mode: mode}))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := make(chan error)
			go func() {
				_, err := s.Exec(ctx, session.Command{Text: `(sleep 600 & echo $! >orphan); sleep 600`, Timeout: time.Hour})
				done <- err
			}()
			orphan := pidIn(t, f.Workspace+"/orphan")
			if want == session.ErrStopped {
				check(t, s.Stop())
			} else {
				cancel()
			}
			if err := <-done; !errors.Is(err, want) || alive(orphan) {
				t.Errorf("%s: %v, want %v; the orphan lives: %v", mode, err, want, alive(orphan))
			}
			if _, err := s.Exec(ctx, session.Command{Text: "touch ran"}); !errors.Is(err, want) || exists(f.Workspace+"/ran") {
				t.Errorf("%s, afterwards: %v", mode, err)
			}
		}
	}
}

func TestACommandThatKillsItsHelperIsNoResult(t *testing.T) {
	s := open(t, options(t, newFixture(t), policy.Policy{Mode: policy.FullAccess}))
	if _, err := s.Exec(t.Context(), session.Command{Text: "kill -KILL $PPID"}); !errors.Is(err, transform.ErrRefused) {
		t.Error(err)
	}
	expect(t, s, "echo on", "on\n")
}

func TestScratchAndCache(t *testing.T) {
	f := newFixture(t)
	o := options(t, f, policy.Policy{Mode: policy.ReadOnly})
	s := open(t, o)
	scratch := run(t, s, `echo kept >$TMPDIR/f; printf $TMPDIR`).Stdout
	expect(t, s, `cat $TMPDIR/f`, "kept\n")
	expect(t, open(t, o), `test ! -e $TMPDIR/f && ! (echo >`+scratch+`/f)`, "")

	// What one command leaves there must not steer the next one's helper.
	expect(t, s, `for name in $TMPDIR/*; do rm -r $name; ln -s `+f.Outside+` $name; done`, "")
	expect(t, s, `ls -A `+f.Outside, "f\n")
	check(t, os.RemoveAll(scratch))
	f.Symlink(f.Outside, scratch)
	if _, err := s.Exec(t.Context(), session.Command{Text: "echo >$TMPDIR/new"}); !errors.Is(err, transform.ErrRefused) || exists(f.Outside+"/new") {
		t.Errorf("a link in place of the scratch folder: %v", err)
	}
	if check(t, s.Stop()); exists(scratch) || !exists(f.Outside+"/f") {
		t.Error("Stop left the scratch folder, or followed it")
	}

	folders := map[string]bool{}
	for _, key := range []string{"a", "b", "a"} {
		o.Policy, o.Key = policy.Policy{}, key
		for folder := range strings.FieldsSeq(run(t, open(t, o), "touch $TMPDIR/f && echo $TMPDIR $GOCACHE").Stdout) {
			folders[folder] = true
		}
	}
	if len(folders) != 5 {
		t.Errorf("want three scratch folders and two caches: %v", folders)
	}
}

func TestNoOtherSessionWritesTheScratch(t *testing.T) {
	o := options(t, newFixture(t), policy.Policy{})
	s, other := open(t, o), open(t, o)
	scratch := run(t, s, `echo kept >$TMPDIR/f && git init -q $TMPDIR/r; printf $TMPDIR`).Stdout
	expect(t, other, `echo changed >`+scratch+`/f; touch `+scratch+`/new; mv `+scratch+` $TMPDIR/; echo ran`, "ran\n")
	expect(t, s, `rm -r $TMPDIR/r; ls $TMPDIR; cat $TMPDIR/f`, "f\nkept\n")
}

func TestWithheldVariablesAreNamed(t *testing.T) {
	o := options(t, newFixture(t), policy.Policy{})
	o.Env = append(o.Env, "MY_TOKEN=x", "MY_OTHER=y")
	r, err := open(t, o).Exec(t.Context(), session.Command{Text: `test "$MY_TOKEN$MY_OTHER" = xz`, Env: []string{"MY_OTHER=z"}})
	if err != nil || !slices.Equal(r.Withheld, []string{"MY_TOKEN"}) {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestFloodIsBounded(t *testing.T) {
	size := int64(200 << 20)
	if asked, err := strconv.ParseInt(os.Getenv("SBX_TEST_FLOOD"), 10, 64); err == nil {
		size = asked
	}
	s := open(t, options(t, newFixture(t), policy.Policy{}))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r := run(t, s, fmt.Sprintf("echo first; head -c %d /dev/zero; echo last", size))
	runtime.ReadMemStats(&after)
	used := after.TotalAlloc - before.TotalAlloc
	t.Logf("%d bytes in %d ms, with %d bytes allocated", size, r.DurationMS, used)
	if !r.Truncated || !strings.HasPrefix(r.Stdout, "first\n") || !strings.HasSuffix(r.Stdout, "last\n") || used > 32<<20 {
		t.Errorf("%d bytes kept, truncated: %v", len(r.Stdout), r.Truncated)
	}
}

func answering(decide func(approval.Request) bool) *approval.Manager {
	m := new(approval.Manager)
	m.Notify = func(_ context.Context, r approval.Request) {
		_ = m.Resolve(r.ID, approval.Answer{Approved: decide(r), By: "the test"})
	}
	return m
}

func TestAskCommand(t *testing.T) {
	f := newFixture(t)
	o := options(t, f, policy.Policy{AskCommands: []string{"touch *"}})
	o.Key, o.Approvals = "k", answering(func(r approval.Request) bool { return r.Session == "k" && strings.Contains(r.Command, "yes") })
	s := open(t, o)
	expect(t, s, "touch yes; ls", "yes\n")
	if _, err := s.Exec(t.Context(), session.Command{Text: "touch no"}); !errors.Is(err, transform.ErrRefused) {
		t.Error(err)
	}
	expect(t, s, "ls", "yes\n")
}

func TestApprovalsOfCallsExpireAndAreLogged(t *testing.T) {
	f := newFixture(t)
	o := options(t, f, policy.Policy{Audit: f.Outside + "/log"})
	o.Key, o.ApproveAll, o.Approvals = "k", true, answering(func(r approval.Request) bool { return r.Tool == "exec" })
	s := open(t, o)
	_, err := s.Exec(t.Context(), session.Command{Text: "echo the-token-value", Env: []string{"MY_TOKEN=the-token-value"}})
	check(t, err)
	if err := s.WriteFile(t.Context(), "no", nil); !errors.Is(err, transform.ErrRefused) {
		t.Error(err)
	}
	o.Policy.AskTimeout, o.Approvals = time.Millisecond, new(approval.Manager)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := open(t, o).ReadFile(ctx, "late"); !errors.Is(err, transform.ErrRefused) {
		t.Error(err)
	}
	log, _ := os.ReadFile(f.Outside + "/log")
	for _, want := range []string{
		`"approved":true,"by":"the test"`, `"argv":["write_file","no","k"]`,
		`"action":"write","target":"` + f.Workspace + `/no","approved":false,"by":"the test"`, `/late","approved":false,"by":"timeout"`,
	} {
		if !strings.Contains(string(log), want) || strings.Contains(string(log), "-value") {
			t.Fatalf("want %s and no secret in %s", want, log)
		}
	}

	check(t, errors.Join(os.Remove(f.Outside+"/log"), os.Mkdir(f.Outside+"/log", 0o700)))
	if _, err := s.Exec(t.Context(), session.Command{Text: "touch ran"}); !errors.Is(err, transform.ErrRefused) || exists(f.Workspace+"/ran") {
		t.Errorf("an approval that cannot be logged: %v", err)
	}
}

func TestRouter(t *testing.T) {
	f := newFixture(t)
	o := options(t, f, policy.Policy{})
	o.Approvals = answering(func(r approval.Request) bool { return r.Session == "group:1" })
	r := &session.Router{Sources: config.Sources{Workspace: f.Workspace, Env: o.Env}, Options: o}
	defer func() { check(t, r.Stop()) }()
	get := func(kind, key string) *session.Session {
		s, err := r.Session(t.Context(), kind, key)
		check(t, err)
		return s
	}
	expect(t, get("main", "1"), "cat ~/.ssh/id_test", sbxtest.Canary)
	expect(t, get("group", "1"), "cat ~/.ssh/id_test; echo ran", "ran\n")
	_, err := get("topic", "1").Exec(t.Context(), session.Command{Text: "touch ran"})
	for _, err := range []error{err, get("group", "2").WriteFile(t.Context(), "ran", nil)} {
		if !errors.Is(err, transform.ErrRefused) || exists(f.Workspace+"/ran") {
			t.Errorf("without approval: %v", err)
		}
	}
	if _, err := r.Session(t.Context(), "stranger", "1"); !errors.Is(err, transform.ErrRefused) {
		t.Errorf("an unknown kind: %v", err)
	}
	first, again := get("main", "1"), get("main", "1")
	if check(t, r.End("main", "1")); first != again || first == get("main", "1") {
		t.Error("a conversation does not keep its session until End")
	}
	o.Launcher = transform.External(f.Outside + "/missing")
	without := &session.Router{Sources: r.Sources, Options: o}
	if _, err := without.Session(t.Context(), "group", "1"); !errors.Is(err, transform.ErrMissingExecutable) {
		t.Errorf("without a sandbox: %v", err)
	}
}
