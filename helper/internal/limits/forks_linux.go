//go:build amd64 || arm64

package limits

import (
	"bytes"
	"maps"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

// A loop forks hundreds of times between two measurements of the whole tree. Sending
// each fork to the broker would be exact, but a SIGCHLD would then make it fail with
// EINTR, which shells do not expect of fork(2). So a second watcher follows the ids
// that the kernel hands out, and sleeps only for as long as a loop would need to reach the limit.

const (
	// forkTime is about the least that a fork takes.
	forkTime = 40 * time.Microsecond
	// mostNewIDs is how many ids are looked at one by one. Beyond it the tree is listed.
	mostNewIDs = 256
)

// forkCounter knows the command's processes.
type forkCounter struct {
	tree    *proc.Tree
	loadavg int
	// last is the latest id that has been looked at.
	last    int
	members map[int]bool
	// unseen are ids that /proc did not show at the last look: it does so only once the fork is done.
	unseen []int
	// forker is the parent of the latest member.
	forker int
}

// latestID is the last field of proc_loadavg(5), or 0.
func (c *forkCounter) latestID() int {
	var buf [128]byte
	n, _ := unix.Pread(c.loadavg, buf[:], 0)
	text := bytes.TrimSpace(buf[:max(n, 0)])
	id, _ := strconv.Atoi(string(text[bytes.LastIndexByte(text, ' ')+1:]))
	return id
}

// count looks at the processes that are new, and stops early once there are more than limit.
func (c *forkCounter) count(limit int) int {
	latest, again := c.latestID(), c.unseen
	if latest == c.last && len(again) == 0 {
		return len(c.members)
	}
	c.unseen = nil
	if wrapped := latest < c.last; wrapped || latest-c.last > mostNewIDs {
		clear(c.members)
		for _, pid := range c.tree.Members() {
			c.members[pid] = true
		}
		c.last = latest
	}
	for _, pid := range again {
		c.look(pid)
	}
	for c.last < latest && !c.isOver(limit) {
		if c.last++; !c.look(c.last) {
			c.unseen = append(c.unseen, c.last)
		}
	}
	c.forgetEnded()
	return len(c.members)
}

func (c *forkCounter) isOver(limit int) bool {
	if len(c.members) > limit {
		c.forgetEnded()
	}
	return len(c.members) > limit
}

func (c *forkCounter) forgetEnded() {
	maps.DeleteFunc(c.members, func(pid int, _ bool) bool {
		_, err := unix.Getpgid(pid)
		return err == unix.ESRCH
	})
}

// look reports whether there is a process or thread with this id.
func (c *forkCounter) look(id int) bool {
	const exitSignal, ofThread = 38, -1 // see proc_pid_stat(5)
	stat := proc.ReadStat(id)
	parent := stat.Parent()
	belongs := c.members[parent] || parent == os.Getpid() && c.tree.Contains(id)
	if delete(c.members, id); belongs && stat.Int(exitSignal) != ofThread {
		c.members[id], c.forker = true, parent
	}
	return len(stat) > 0
}

// watchForks ends the command as soon as it has too many processes.
func (g *Guard) watchForks(tree *proc.Tree, hit func(error)) {
	loadavg, err := unix.Open("/proc/loadavg", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return // the measurements of the whole tree still keep the limit
	}
	defer unix.Close(loadavg)
	wakePromptly()
	limit := int(min(g.limits.Pids, maxTasks))
	c := forkCounter{tree: tree, loadavg: loadavg, members: map[int]bool{}}
	c.last = c.latestID()
	for _, pid := range tree.Members() {
		c.members[pid] = true
	}
	for n := 0; n <= limit; n = c.count(limit) {
		if !g.nap(time.Duration(limit+2-n) * forkTime) {
			return
		}
	}
	// The supervisor would take a millisecond to get there.
	_ = tree.Send(c.forker, unix.SIGSTOP)
	hit(judge(g.limits, usage{processes: g.limits.Pids + 1}))
}

// nap reports false once the guard is stopped. Go's timers are no finer than a millisecond.
func (g *Guard) nap(wait time.Duration) bool {
	if wait < 2*time.Millisecond {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(wait))), nil) // to wake early does no harm
		wait = 0
	}
	select {
	case <-g.stop:
		return false
	default:
	}
	if wait > 0 {
		select {
		case <-g.stop:
			return false
		case <-time.After(min(wait, longestPause)):
		}
	}
	return true
}

// wakePromptly gives the goroutine a thread with a short time slice, which since Linux
// 6.12 lets it run as soon as it wakes on a busy machine. See sched_setattr(2).
func wakePromptly() {
	runtime.LockOSThread()
	if attr, err := unix.SchedGetAttr(0, 0); err == nil {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0) // it is then only later
	}
}
