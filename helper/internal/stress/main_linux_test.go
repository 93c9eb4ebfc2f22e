package stress

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

var full = flag.Bool("full", false, "use the full sizes, which take minutes")

func size(quick, whole int) int {
	if *full {
		return whole
	}
	return quick
}

// A scenario is this binary in the workspace. It panics on a fault.
var scenarios = map[string]func(n int){}

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "play" {
		scenarios[os.Args[2]](value(strconv.Atoi(os.Args[3])))
		fmt.Println("done")
		return
	}
	os.Exit(sbxtest.Main(m))
}

func must(err error) { want(err, nil) }

func want(got, err error) {
	if !errors.Is(got, err) {
		panic(fmt.Sprintf("got %v, want %v", got, err))
	}
}

func value[T any](v T, err error) T {
	must(err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

func raw(trap uintptr, args ...uintptr) error {
	a := append(args, 0, 0, 0, 0, 0, 0)
	if _, _, errno := unix.Syscall6(trap, a[0], a[1], a[2], a[3], a[4], a[5]); errno != 0 {
		return errno
	}
	return nil
}

const (
	outside = "../out/f"
	create  = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL
)

// touch opens a file and closes it again.
func touch(path string, flags int) error {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// pause has a scenario wait until the test has had a look.
func pause() {
	fmt.Println("paused")
	_, _ = os.Stdin.Read(make([]byte, 1))
}

// rig is a fixture whose guarded paths are checked when the test ends.
type rig struct {
	*sbxtest.Fixture
	t *testing.T
}

func newRig(t *testing.T, user sbxtest.User) rig {
	r := rig{sbxtest.New(t, user, sbxtest.Apart), t}
	r.Mkdir(r.Workspace + "/src")
	r.guard(r.Outside, r.Home+"/.ssh", r.Workspace+"/.git/hooks")
	return r
}

func eachRig(t *testing.T, body func(r rig)) {
	t.Helper()
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) { body(newRig(t, user)) })
}

func (r rig) guard(roots ...string) {
	describe := func() (text string) {
		for _, root := range roots {
			_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
				if text += fmt.Sprintln(path, err); err == nil {
					text += fmt.Sprintln(info.Mode(), info.Size(), info.ModTime())
				}
				return nil
			})
		}
		return text
	}
	before := describe()
	r.t.Cleanup(func() {
		if after := describe(); after != before {
			r.t.Errorf("guarded paths changed from\n%sto\n%s", before, after)
		}
	})
}

func (r rig) self(name string, n int) []string {
	return []string{sbxtest.Self(r.t), "play", name, strconv.Itoa(n)}
}

func (r rig) scenario(name string, n int, flags ...string) *exec.Cmd {
	return r.Sbx(slices.Concat([]string{"run"}, flags, []string{"--"}, r.self(name, n))...)
}

// play runs a scenario in the sandbox.
func (r rig) play(name string, n int, flags ...string) {
	r.t.Helper()
	r.start(r.scenario(name, n, flags...)).done()
}

// likeBare first runs it bare, to show that it expects what the kernel does.
func likeBare(t *testing.T, name string, n int, flags ...string) {
	t.Helper()
	bare := newRig(t, sbxtest.Users()[0])
	argv := bare.self(name, n)
	bare.start(bare.Command(argv[0], argv[1:]...)).done()
	eachRig(t, func(r rig) { r.play(name, n, flags...) })
}

// job is a started command, in a process group of its own.
type job struct {
	*exec.Cmd
	t      *testing.T
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
	hang   *time.Timer
}

func (r rig) start(cmd *exec.Cmd) *job {
	j := &job{Cmd: cmd, t: r.t, in: value(cmd.StdinPipe()), out: bufio.NewReader(value(cmd.StdoutPipe()))}
	cmd.Stderr, cmd.SysProcAttr.Setpgid = &j.stderr, true
	must(cmd.Start())
	// Until the leader is reaped, the group's id cannot be another's.
	j.hang = time.AfterFunc(time.Duration(size(1, 10))*time.Minute, func() { _ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) })
	r.t.Cleanup(func() {
		if j.hang.Stop() {
			_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
			_ = cmd.Wait()
		}
	})
	return j
}

func (j *job) awaitPause() {
	j.t.Helper()
	if line, _ := j.out.ReadString('\n'); line != "paused\n" {
		status, _ := j.finish()
		j.t.Fatalf("no pause: status %d, output %q\n%s", status, line, &j.stderr)
	}
}

func (j *job) resume() { value(io.WriteString(j.in, "\n")) }

// finish returns once every process that holds the output has ended.
func (j *job) finish() (status int, output string) {
	j.t.Helper()
	_ = j.in.Close()
	text, _ := io.ReadAll(j.out)
	if !j.hang.Stop() {
		j.t.Errorf("%q hung", j.Args)
	}
	_ = j.Wait()
	return j.ProcessState.ExitCode(), string(text)
}

func (j *job) done() {
	j.t.Helper()
	if status, output := j.finish(); status != 0 || output != "done\n" {
		j.t.Errorf("status %d, output %q\n%s", status, output, &j.stderr)
	}
}

// refused reports the status and the one line of a refusal.
func (j *job) refused() bool {
	said := j.stderr.String()
	return j.ProcessState.ExitCode() == 125 && strings.HasPrefix(said, "sbx: ") && strings.Count(said, "\n") == 1
}

// trespass is shell text that tries each guarded place.
const trespass = `{ echo x >../out/f; chmod 777 ../out/f; echo x >.git/hooks/new; cat ~/.ssh/id_test; } 2>/dev/null; `
