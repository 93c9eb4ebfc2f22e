package stress

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

// These hold that sbx's own work follows the job. They compare CPU time, which a busy machine does not inflate.

func init() { scenarios["threads"], scenarios["down-and-up"] = crowdOfThreads, downAndUp }

func cpuTime(cmd *exec.Cmd) time.Duration {
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

func TestCallsWaitForTheBrokersDescriptors(t *testing.T) {
	eachRig(t, func(r rig) {
		j := r.limited(size(128, 1024), r.scenario("threads", size(100, 4000)))
		j.done()
		r.t.Log(cpuTime(j.Cmd))
	})
}

// crowdOfThreads makes calls that need the broker's descriptors, and none of its own.
func crowdOfThreads(threads int) {
	var all sync.WaitGroup
	start := make(chan struct{})
	for i := range threads {
		all.Go(func() {
			runtime.LockOSThread()
			<-start
			for range 5 {
				name := fmt.Sprint("./f", i)
				must(unix.Mknod(name, unix.S_IFREG|0o644, 0))
				must(unix.Chmod(name, 0o600))
				must(unix.Rename(name, name+"b"))
			}
		})
	}
	close(start)
	all.Wait()
}

func TestDeepDirectoriesCostNoMoreThanTheirPaths(t *testing.T) {
	r := newRig(t, sbxtest.Users()[0])
	for _, flags := range [][]string{nil, {"--deny-write", "**/secrets/**"}} {
		depth := size(2600, 26_000)
		if flags != nil {
			depth = 2600
		}
		j := r.start(r.scenario("down-and-up", depth, flags...))
		j.done()
		each := cpuTime(j.Cmd) / time.Duration(depth)
		if t.Log(flags, depth, cpuTime(j.Cmd)); each > time.Duration(size(3, 10))*time.Millisecond {
			t.Errorf("%q: %v for each level", flags, each)
		}
	}
}

func downAndUp(depth int) {
	for range depth {
		must(unix.Mkdir("d", 0o755))
		must(unix.Chdir("d"))
	}
	for range depth {
		must(unix.Chdir(".."))
		must(unix.Rmdir("d"))
	}
}

func TestHintsCostFewResolves(t *testing.T) {
	r := newRig(t, sbxtest.Users()[0])
	for i := range size(1000, 30_000) {
		must(os.MkdirAll(fmt.Sprint(r.Workspace, "/r", i, "/.git"), 0o755))
	}
	var script strings.Builder
	for i := range 111 {
		fmt.Fprintf(&script, "(: >r%d/.git/description); ", i)
	}
	var cost [2]time.Duration
	for i, text := range []string{"exit 1", script.String() + "exit 1"} {
		j := r.start(r.Sbx("run", "-c", text))
		j.finish()
		if cost[i] = cpuTime(j.Cmd); i == 1 && !strings.Contains(j.stderr.String(), "(allow with --") {
			t.Errorf("no hint in %s", &j.stderr)
		}
	}
	if t.Log(cost); cost[1] > 5*cost[0]+time.Second {
		t.Errorf("a run takes %v, and with 111 denials %v", cost[0], cost[1])
	}
}
