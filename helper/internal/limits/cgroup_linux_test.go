//go:build amd64 || arm64

package limits

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

// A plain folder stands in for the cgroup, so these show what is written and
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

func TestCgroupOfOthersIsLeftAlone(t *testing.T) {
	for _, dir := range []string{imitate(t, "memory pids", "1\n"), imitate(t, "hugetlb pids", "")} {
		c := newCgroup(dir, policy.Limits{Memory: 1 << 20})
		if entries, _ := os.ReadDir(dir); c != nil || len(entries) != 2 {
			t.Errorf("got %v, and the folder holds %v", c, entries)
		}
	}
}
