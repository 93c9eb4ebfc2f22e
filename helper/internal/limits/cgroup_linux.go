//go:build amd64 || arm64

package limits

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

// A cgroup that holds processes cannot give controllers to its children. So the
// helper uses its own only if it is alone there, as in a delegated scope, and
// steps aside into a leaf. So does the child that waits to become the command.
const (
	helperLeaf  = "/sbx-helper"
	commandLeaf = "/sbx-command"
)

// cgroup is a version 2 cgroup for the command. The watcher runs beside it.
type cgroup struct {
	dir string
	// entry is the command's cgroup.procs.
	entry *os.File
}

func ownCgroup() string {
	text, _ := proc.Read(os.Getpid(), "cgroup")
	_, rest, _ := strings.Cut("\n"+text, "\n0::")
	path, _, _ := strings.Cut(rest, "\n")
	return "/sys/fs/cgroup" + path
}

// newCgroup returns nil unless dir is this process's alone, and has the controllers.
func newCgroup(dir string, l policy.Limits) *cgroup {
	if l.Memory+l.Pids == 0 {
		return nil
	}
	c := &cgroup{dir: dir}
	controllers, members := c.words("/cgroup.controllers"), c.words("/cgroup.procs")
	// In a cgroup namespace, dir can be another cgroup than this process's.
	alone := slices.Contains(members, strconv.Itoa(os.Getpid())) && !slices.ContainsFunc(members, isForeign)
	if !slices.Contains(controllers, "memory") || !slices.Contains(controllers, "pids") || !alone || os.Mkdir(dir+helperLeaf, 0o755) != nil {
		return nil
	}
	if c.build(l) != nil {
		c.remove()
		return nil
	}
	return c
}

func isForeign(process string) bool {
	pid, _ := strconv.Atoi(process) // 0 stands for one in another namespace
	const parent = 4
	return pid != os.Getpid() && proc.ReadStat(pid).Int(parent) != int64(os.Getpid())
}

// move takes this process first, so that a child that it forks meanwhile is not left behind.
func (c *cgroup) move(from, to string) error {
	err := c.set(to+"/cgroup.procs", strconv.Itoa(os.Getpid()))
	for _, process := range c.words(from + "/cgroup.procs") {
		if err == nil && !isForeign(process) {
			err = c.set(to+"/cgroup.procs", process)
		}
	}
	return err
}

func (c *cgroup) build(l policy.Limits) (err error) {
	err = cmp.Or(c.move("", helperLeaf), c.set("/cgroup.subtree_control", "+memory +pids"), os.Mkdir(c.dir+commandLeaf, 0o755))
	if err == nil && l.Memory > 0 {
		err = cmp.Or(c.set(commandLeaf+"/memory.max", strconv.FormatUint(l.Memory, 10)), c.set(commandLeaf+"/memory.oom.group", "1"))
		_ = c.set(commandLeaf+"/memory.swap.max", "0") // it is missing where swap is not accounted
	}
	if err == nil && l.Pids > 0 {
		// It counts threads. One above the watcher's bound lets that say what happened.
		err = c.set(commandLeaf+"/pids.max", strconv.FormatUint(min(threadsFor(l.Pids)+1, maxTasks), 10))
	}
	if err == nil {
		c.entry, err = os.OpenFile(c.dir+commandLeaf+"/cgroup.procs", os.O_WRONLY|os.O_CREATE, 0o644)
	}
	return err
}

func (c *cgroup) words(file string) []string {
	text, _ := os.ReadFile(c.dir + file)
	return strings.Fields(string(text))
}

func (c *cgroup) set(file, value string) error {
	return os.WriteFile(c.dir+file, []byte(value), 0o644)
}

// ranOutOfMemory asks for both events, since the whole machine can run out too.
func (c *cgroup) ranOutOfMemory() bool {
	events := strings.Join(c.words(commandLeaf+"/memory.events"), " ")
	return strings.Contains(events, " oom_kill ") && !strings.Contains(events, " oom 0") && !strings.Contains(events, " oom_kill 0")
}

// remove undoes whatever was built. What it cannot goes with the scope.
func (c *cgroup) remove() {
	_ = c.entry.Close()
	_ = unix.Rmdir(c.dir + commandLeaf)
	_ = c.set("/cgroup.subtree_control", "-memory -pids")
	_ = c.move(helperLeaf, "")
	_ = unix.Rmdir(c.dir + helperLeaf)
}
