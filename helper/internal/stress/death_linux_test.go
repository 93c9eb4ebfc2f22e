package stress

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestKilledAtAnyMoment(t *testing.T) {
	// The daemon waits for the end of its input. The command would never end by itself.
	const text = `exec 3<&0; (echo paused; read _ <&3; ` + trespass + `echo >late; echo >src/late; echo >new/late; echo survived) &
		while :; do mkdir -p new; echo >busy; mv busy src; done`
	eachRig(t, func(r rig) {
		run := func() *job { return r.start(r.Sbx("run", "-c", text)) }
		kill := func(j *job) string {
			must(j.Process.Kill())
			must(unix.Waitid(unix.P_PID, j.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil))
			_, output := j.finish()
			if late := append(value(filepath.Glob(r.Workspace+"/*/late")), value(filepath.Glob(r.Workspace+"/late"))...); len(late) > 0 || strings.Contains(output, sbxtest.Canary) {
				r.t.Fatalf("the daemon wrote %q and said %q", late, output)
			}
			return output
		}
		sbxtest.Binary(r.t)
		began, j := time.Now(), run()
		j.awaitPause()
		startUp := time.Since(began)
		if output := kill(j); output != "survived\n" {
			r.t.Errorf("the daemon did not get to try: %q\n%s", output, &j.stderr)
		}
		moments := size(20, 1000)
		for i := range moments {
			j := run()
			time.Sleep(startUp / time.Duration(moments) * time.Duration(2*i))
			kill(j)
		}
		r.start(r.Sbx("run", "-c", trespass+"mkdir after && echo done")).done()
	})
}

// buildPanicking builds an sbx whose broker panics at the name "panic". The
// compiler is shown changed copies of the files, so the source has no such switch.
func buildPanicking(t *testing.T, dir string) string {
	if os.Getenv(sbxtest.BinaryVariable) != "" {
		t.Skip("it needs Go and the source")
	}
	replace := map[string]string{}
	for file, head := range map[string]string{
		"judge.go":    "func (j *judge) mayChange(q policy.Request) error {", // under pathMu
		"net_unix.go": "func unixAddress(name string) address {",             // on a thread of its own
	} {
		source := value(filepath.Abs("../broker/" + file))
		before, after, found := strings.Cut(string(value(os.ReadFile(source))), head)
		if !found {
			t.Fatalf("%s no longer has %q", file, head)
		}
		trap := `if name == "panic" { panic("planted") }`
		if file == "judge.go" {
			trap = `if q.Op == policy.Create && q.Path[max(len(q.Path)-6, 0):] == "/panic" { panic("planted") }`
		}
		replace[source] = dir + "/" + file
		must(os.WriteFile(replace[source], []byte(before+head+trap+";"+after), 0o644))
	}
	must(os.WriteFile(dir+"/overlay", value(json.Marshal(map[string]any{"Replace": replace})), 0o644))
	build := exec.Command("go", "build", "-buildvcs=false", "-overlay", dir+"/overlay", "-o", dir+"/sbx", "../../../cmd/sbx")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return dir + "/sbx"
}

func init() {
	scenarios["panic"] = func(way int) {
		daemon := exec.Command("sleep", "1000")
		daemon.Stdout = os.Stdout
		must(daemon.Start())
		if way == 0 {
			must(touch("panic", create))
		}
		must(bindUnix("panic"))
	}
}

func TestBrokerThatPanicsEndsTheCommand(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("the outer sbx's broker would serve the command")
	}
	sbx := buildPanicking(t, sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart).Outside)
	eachRig(t, func(r rig) {
		for way := range 2 {
			j := r.start(r.Command(sbx, append([]string{"run", "--"}, r.self("panic", way)...)...))
			if status, output := j.finish(); !j.refused() || output != "" || !strings.Contains(j.stderr.String(), "the broker panicked: planted") {
				r.t.Errorf("way %d: status %d, output %q\n%s", way, status, output, &j.stderr)
			}
			want(errOf(os.Lstat(r.Workspace+"/panic")), unix.ENOENT)
		}
	})
}
