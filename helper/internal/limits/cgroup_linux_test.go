//go:build amd64 || arm64

package limits

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

// A plain directory stands in for the cgroup, so these show what is written and
// not what the kernel makes of it.
func imitate(t *testing.T, controllers, others string) string {
	c := cgroup{dir: t.TempDir()}
	if err := errors.Join(c.set("/cgroup.controllers", controllers), c.set("/cgroup.procs", others+strconv.Itoa(os.Getpid())+"\n")); err != nil {
		t.Fatal(err)
	}
	return c.dir
}

func TestCgroupSettings(t *testing.T) {
	c := newCgroup(imitate(t, "cpu memory pids\n", ""), policy.Limits{Memory: 1 << 20, Pids: 2})
	if c == nil {
		t.Fatal("no cgroup was made")
	}
	defer c.remove()
	for file, want := range map[string]string{
		helperLeaf + "/cgroup.procs": strconv.Itoa(os.Getpid()), "/cgroup.subtree_control": "+memory +pids",
		commandLeaf + "/memory.max": "1048576", commandLeaf + "/memory.oom.group": "1", commandLeaf + "/pids.max": "1057",
	} {
		if got := strings.Join(c.words(file), " "); got != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
	for events, want := range map[string]bool{"": false, "oom 0\noom_kill 0\n": false, "oom 0\noom_kill 1\n": false, "oom 1\noom_kill 3\n": true} {
		if err := c.set(commandLeaf+"/memory.events", "max 7\n"+events); err != nil || c.ranOutOfMemory() != want {
			t.Errorf("%q: want %v (%v)", events, want, err)
		}
	}
}

func TestCgroupTakesTheWaitingChildAlong(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() }) // the context has killed it
	pid := strconv.Itoa(child.Process.Pid)
	// Each write replaces a plain file, so the child comes last.
	dir := imitate(t, "memory pids", "")
	if err := os.WriteFile(dir+"/cgroup.procs", []byte(strconv.Itoa(os.Getpid())+"\n"+pid+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	c := newCgroup(dir, policy.Limits{Pids: 2})
	if c == nil {
		t.Fatal("no cgroup was made")
	}
	defer c.remove()
	if got := strings.Join(c.words(helperLeaf+"/cgroup.procs"), " "); got != pid {
		t.Errorf("the last to move was %q, want %s", got, pid)
	}
}

func TestCgroupOfOthersIsLeftAlone(t *testing.T) {
	empty := cgroup{dir: imitate(t, "memory pids", "")}
	if err := empty.set("/cgroup.procs", ""); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{empty.dir, imitate(t, "memory pids", "1\n"), imitate(t, "hugetlb pids", "")} {
		c := newCgroup(dir, policy.Limits{Memory: 1 << 20})
		if entries, _ := os.ReadDir(dir); c != nil || len(entries) != 2 {
			t.Errorf("got %v, and the folder holds %v", c, entries)
		}
	}
}
