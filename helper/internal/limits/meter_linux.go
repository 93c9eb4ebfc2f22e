//go:build amd64 || arm64

package limits

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

// tick is the unit of times in /proc, whatever the kernel's own clock.
const tick = 10 * time.Millisecond

// identity tells a process from a later one with the same id.
type identity struct {
	pid  int
	born int64
}

// process is what /proc/PID/stat says.
type process struct {
	identity
	parent  int
	threads uint64
	// own is its CPU time, and reaped that of the children that it has waited for.
	own, reaped time.Duration
}

func readProcess(pid int) (process, bool) {
	s := proc.ReadStat(pid)
	return process{
		identity: identity{pid, s.Int(22)}, parent: s.Parent(), threads: uint64(s.Int(20)),
		own: time.Duration(s.Int(14)+s.Int(15)) * tick, reaped: time.Duration(s.Int(16)+s.Int(17)) * tick,
	}, len(s) > 0
}

func (p process) threadIDs() []int {
	if p.threads == 1 {
		return []int{p.pid}
	}
	return proc.Threads(p.pid)
}

// meter measures a tree. Each figure errs low, so that no run ends unjustly.
type meter struct {
	limits policy.Limits
	tree   *proc.Tree
	files  Files
	// before is the CPU time of children that ended before the run.
	before time.Duration
	// seen is each process's own CPU time at the last look, and departed the
	// sum for those that are gone. The kernel keeps no account of a child
	// whose parent ignores SIGCHLD.
	seen     map[identity]time.Duration
	departed time.Duration
}

func newMeter(l policy.Limits, tree *proc.Tree) meter {
	return meter{limits: l, tree: tree, before: reapedByHelper()}
}

func reapedByHelper() time.Duration {
	var r unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &r) // cannot fail
	return time.Duration(r.Utime.Nano() + r.Stime.Nano())
}

func (m *meter) measure() (u usage, members []process) {
	// Parents are read first, so a child that is reaped meanwhile counts at most once.
	accounted := reapedByHelper() - m.before
	var living time.Duration
	now := make(map[identity]time.Duration, len(m.seen))
	for _, pid := range m.tree.Members() {
		p, ok := readProcess(pid)
		if _, twice := now[p.identity]; !ok || twice {
			continue
		}
		members, now[p.identity] = append(members, p), p.own
		u.processes, u.threads = u.processes+1, u.threads+p.threads
		living, accounted = living+p.own, accounted+p.own+p.reaped
	}
	for id, own := range m.seen {
		if _, listed := now[id]; listed {
			continue
		}
		// A listing can miss a process that changes its parent.
		if p, ok := readProcess(id.pid); ok && p.identity == id {
			now[id] = own
		} else {
			m.departed += own
		}
	}
	m.seen, u.cpu = now, max(accounted, m.departed+living)
	if m.limits.Memory > 0 {
		u.memory = m.withFiles(members, m.memory(members))
	}
	return u, members
}

// memory counts the pages that no file can take back. The cheap sum counts a
// shared page once for each process, so only the costly one may end a run.
func (m *meter) memory(members []process) (total uint64) {
	for _, p := range members {
		total += p.resident()
	}
	if total <= m.limits.Memory {
		return total
	}
	return sumShares(members, process.proportional, m.limits.Memory)
}

// sumShares reads twice before it passes the limit. A process that ends after it
// was read leaves its share to those that are read later, where it would count again.
func sumShares(members []process, share func(process) uint64, limit uint64) (total uint64) {
	first := make([]uint64, len(members))
	for i, p := range members {
		first[i] = share(p)
		total += first[i]
	}
	for i := 0; i < len(members) && total > limit; i++ {
		total -= first[i] - min(first[i], share(members[i]))
	}
	return total
}

func (p process) resident() uint64 {
	bytes, _ := p.sum("status", "RssAnon", "RssShmem", "VmSwap")
	return bytes
}

func (p process) proportional() uint64 {
	if p.borrowsMemory() {
		return 0
	}
	if bytes, ok := p.sum("smaps_rollup", "Pss_Anon", "Pss_Shmem", "SwapPss"); ok {
		return bytes
	}
	return p.resident() // a process can close that file to others
}

// sum adds up fields that are given in kB. A leader that has exited shows none,
// while its threads run on.
func (p process) sum(file string, names ...string) (bytes uint64, ok bool) {
	text, _ := proc.Read(p.pid, file)
	if !strings.Contains(text, "\n"+names[0]) && p.threads > 1 {
		if threads := p.threadIDs(); len(threads) > 0 {
			text, _ = proc.Read(threads[len(threads)-1], file)
		}
	}
	for _, name := range names {
		_, rest, found := strings.Cut(text, "\n"+name+":")
		digits, _, _ := strings.Cut(strings.TrimLeft(rest, " \t"), " ")
		n, _ := strconv.ParseUint(digits, 10, 64)
		bytes, ok = bytes+n<<10, ok || found
	}
	return bytes, ok
}

// borrowsMemory reports a child between vfork and exec, which shows all of its
// parent's pages as its own.
func (p process) borrowsMemory() bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(p.pid), uintptr(p.parent), kcmpVM, 0, 0, 0)
	if errno == 0 {
		return order == 0
	}
	// Containers refuse kcmp. A forked child differs at once, by the pages of files.
	own, _ := proc.Read(p.pid, "statm")
	parents, _ := proc.Read(p.parent, "statm")
	return own == parents
}
