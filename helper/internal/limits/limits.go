// Package limits bounds what a command and all its descendants use.
//
// The kernel keeps the file size exactly. For the rest a watcher measures the
// tree many times a second and ends the run, so a limit can be passed for a
// moment, and that of processes by a few; a cgroup, where one can be had, makes the memory limit exact.
package limits

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sbx/sbx/policy"
)

// Any reports whether l holds more than a timeout, which is the supervisor's job.
func Any(l policy.Limits) bool { return l != policy.Limits{Timeout: l.Timeout} }

// Exceeded says which limit a run hit.
type Exceeded struct {
	// Name is the limit's flag, without the dashes.
	Name string
	what string
}

func (e *Exceeded) Error() string {
	return fmt.Sprintf("the command hit its limit of %s (allow more with --%s)", e.what, e.Name)
}

func overMemory(l policy.Limits) *Exceeded {
	return &Exceeded{"memory", size(l.Memory) + " of memory"}
}

func size(bytes uint64) string {
	units := "BKMGT"
	for bytes%1024 == 0 && len(units) > 1 {
		bytes, units = bytes/1024, units[1:]
	}
	return strconv.FormatUint(bytes, 10) + units[:1]
}

// usage is one measurement of a tree.
type usage struct {
	processes, threads, memory uint64
	cpu                        time.Duration
}

// maxTasks is the most processes and threads that Linux can have at all.
const maxTasks = 1 << 22

// threadsFor is how many threads go with a number of processes. They are not
// counted against it, since Go and Java start some for each core of the machine.
func threadsFor(pids uint64) uint64 { return 1024 + 16*min(pids, maxTasks) }

// judge returns the limit that u is over, or nil.
func judge(l policy.Limits, u usage) *Exceeded {
	switch {
	case l.Pids > 0 && u.processes > l.Pids:
		return &Exceeded{"pids", fmt.Sprintf("%d processes", l.Pids)}
	case l.Pids > 0 && u.threads > threadsFor(l.Pids):
		return &Exceeded{"pids", fmt.Sprintf("%d threads", threadsFor(l.Pids))}
	case l.Memory > 0 && u.memory > l.Memory:
		return overMemory(l)
	case l.CPUTime > 0 && u.cpu > l.CPUTime:
		return &Exceeded{"cpu-time", l.CPUTime.String() + " of CPU time"}
	}
	return nil
}

const (
	shortestPause = 10 * time.Millisecond
	longestPause  = 100 * time.Millisecond
	// fillRate is how many bytes a program is taken to touch in a millisecond.
	fillRate = 8 << 20
	// restFactor keeps the watcher to a small share of one core.
	restFactor = 20
)

// pause is how long to wait after a measurement that took cost: the nearer a
// limit could be, the shorter.
func pause(l policy.Limits, u usage, cost time.Duration) time.Duration {
	wait := longestPause
	if l.Pids > 0 {
		wait = 2 * shortestPause // nothing tells how soon a program will fork
	}
	if l.Memory > 0 {
		room := (l.Memory - min(u.memory, l.Memory)) / fillRate
		wait = min(wait, time.Duration(min(room, 1000))*time.Millisecond)
	}
	return min(max(wait, shortestPause, restFactor*cost), longestPause)
}
