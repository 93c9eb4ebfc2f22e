//go:build amd64 || arm64

package limits

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/helper/internal/spawn"
	"github.com/sbx/sbx/policy"
)

// Guard keeps the limits of one run.
type Guard struct {
	limits policy.Limits
	bounds spawn.Bounds
	meter  meter
	group  *cgroup

	stop    chan struct{}
	watcher sync.WaitGroup
}

// Start begins to watch tree, and calls hit once if it passes a limit. The
// command has to be started with Bounds.
func Start(l policy.Limits, tree *proc.Tree, files Files, hit func(error)) (*Guard, error) {
	g := &Guard{limits: l, meter: newMeter(l, tree), stop: make(chan struct{})}
	g.meter.files = files
	if _, err := proc.Read(os.Getpid(), "stat"); err != nil {
		return nil, fmt.Errorf("cannot keep limits without reading /proc: %w: mount it, or drop the limits", err)
	}
	if err := g.chooseCPUs(); err != nil {
		return nil, fmt.Errorf("cannot keep --cpus: %w: drop it", err)
	}
	g.chooseRlimits()
	if g.group = newCgroup(ownCgroup(), l); g.group != nil {
		g.bounds.Cgroup = g.group.entry
	}
	if l.Memory+l.Pids+l.CPUs > 0 || l.CPUTime > 0 {
		g.watcher.Go(func() { g.watch(hit) })
	}
	if l.Pids > 0 {
		g.watcher.Go(func() { g.watchForks(tree, hit) })
	}
	return g, nil
}

// Bounds returns what the kernel is to keep.
func (g *Guard) Bounds() spawn.Bounds { return g.bounds }

// chooseRlimits leaves memory out. RLIMIT_AS and RLIMIT_DATA count what is
// reserved and never touched, and so stop Go, Java and sanitizers from starting.
func (g *Guard) chooseRlimits() {
	g.bounds.Limits = map[int]unix.Rlimit{}
	lower := func(resource int, to uint64) {
		var now unix.Rlimit
		_ = unix.Getrlimit(resource, &now) // cannot fail
		g.bounds.Limits[resource] = unix.Rlimit{Cur: min(now.Cur, to), Max: min(now.Max, to)}
	}
	l := g.limits
	if l.FileSize > 0 {
		lower(unix.RLIMIT_FSIZE, l.FileSize)
	}
	// These two are backstops, set so that the watcher comes first.
	if l.CPUTime > 0 {
		lower(unix.RLIMIT_CPU, uint64(l.CPUTime/time.Second)+2)
	}
	if busy, ok := machineThreads(); ok && l.Pids > 0 {
		// The kernel counts all of the user's threads, so leave room for the others to double.
		lower(unix.RLIMIT_NPROC, 2*(busy+threadsFor(l.Pids)))
	}
}

// machineThreads is a cheap upper bound on the user's threads.
func machineThreads() (uint64, bool) {
	text, _ := os.ReadFile("/proc/loadavg")
	_, rest, _ := strings.Cut(string(text), "/")
	total, _, _ := strings.Cut(rest, " ")
	n, err := strconv.ParseUint(total, 10, 32)
	return n, err == nil && n > 0
}

// chooseCPUs starts at a random one, so that concurrent runs spread out.
func (g *Guard) chooseCPUs() error {
	if g.limits.CPUs == 0 {
		return nil
	}
	var own unix.CPUSet
	if err := unix.SchedGetaffinity(0, &own); err != nil {
		return err
	}
	var usable []int
	for cpu, count := 0, own.Count(); len(usable) < count; cpu++ {
		if own.IsSet(cpu) {
			usable = append(usable, cpu)
		}
	}
	g.bounds.CPUs = new(unix.CPUSet)
	first := rand.IntN(len(usable))
	for i := range int(min(g.limits.CPUs, uint64(len(usable)))) {
		g.bounds.CPUs.Set(usable[(first+i)%len(usable)])
	}
	return nil
}

func (g *Guard) watch(hit func(error)) {
	for wait := shortestPause; ; {
		select {
		case <-g.stop:
			return
		case <-time.After(wait):
		}
		began := time.Now()
		u, members := g.meter.measure()
		if over := judge(g.limits, u); over != nil {
			hit(over)
			return
		}
		if g.bounds.CPUs != nil {
			g.keepCPUs(members)
		}
		wait = pause(g.limits, u, time.Since(began))
	}
}

// keepCPUs takes back every thread that has moved to other CPUs.
func (g *Guard) keepCPUs(members []process) {
	allowed := g.bounds.CPUs
	for _, p := range members {
		for _, thread := range p.threadIDs() {
			var now unix.CPUSet
			if unix.SchedGetaffinity(thread, &now) != nil {
				continue
			}
			for i := range now {
				if now[i]&^allowed[i] != 0 {
					_ = unix.SchedSetaffinity(thread, allowed) // it may have exited
					break
				}
			}
		}
	}
}

// Stop ends the watch, once no process is left. It returns the limit that
// explains the exit status, if the kernel enforced one.
func (g *Guard) Stop(status int) *Exceeded {
	close(g.stop)
	g.watcher.Wait()
	if g.group != nil {
		defer g.group.remove()
	}
	switch {
	case g.limits.Memory > 0 && g.meter.files.bytes() > g.limits.Memory:
		return overMemory(g.limits) // it was quicker than the watcher
	case status == 0:
		return nil
	case g.group != nil && g.group.ranOutOfMemory():
		return overMemory(g.limits)
	case g.limits.FileSize > 0 && status == 128+int(unix.SIGXFSZ):
		return overFileSize(g.limits)
	}
	u, _ := g.meter.measure()
	return judge(g.limits, u)
}

func overFileSize(l policy.Limits) *Exceeded {
	return &Exceeded{"file-size", size(l.FileSize) + " for a file"}
}
