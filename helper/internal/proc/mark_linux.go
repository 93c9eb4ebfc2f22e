package proc

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Mark tells a run's processes from all others once the helper is dead, and they
// have other parents. It is the upper half of a hard limit that Linux no longer
// uses and children inherit: see getrlimit(2). The broker counts down in the lower half.
type Mark struct {
	resource int
	high     uint64
}

const (
	markShift = 32
	// A mark lies between these, far above any limit that a person would set.
	leastMark, mostMark = 1 << 12, 1 << 30
)

// markResources are tried in order. The filter lets no command change the first,
// and so an sbx inside sbx takes the second.
var markResources = [...]int{unix.RLIMIT_LOCKS, unix.RLIMIT_RSS}

// NewMark marks this process, and all that it starts from now on. It reports false
// if the user has set both limits.
func NewMark() (Mark, bool) {
	for _, resource := range markResources {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit) // cannot fail
		half := min(limit.Max>>markShift, mostMark) / 2
		if half < leastMark {
			continue
		}
		m := Mark{resource, half + rand.Uint64N(half)}
		value := (m.high+1)<<markShift - 1
		if unix.Setrlimit(resource, &unix.Rlimit{Cur: min(limit.Cur, value), Max: value}) == nil {
			return m, true
		}
	}
	return Mark{}, false
}

func (m Mark) String() string { return fmt.Sprintf("%d:%d", m.resource, m.high) }

// EndMarked kills the processes that have a mark, given as its String. It refuses one
// that an unmarked process could have.
func EndMarked(text string) bool {
	var m Mark
	_, err := fmt.Sscanf(text, "%d:%d", &m.resource, &m.high)
	inRange := m.high >= leastMark && m.high < mostMark
	if err != nil || !inRange || !slices.Contains(markResources[:], m.resource) {
		return false
	}
	m.killAll()
	return true
}

func (m Mark) isOn(pid int) bool {
	var limit unix.Rlimit
	return unix.Prlimit(pid, m.resource, nil, &limit) == nil && limit.Max>>markShift == m.high
}

// killAll kills every other process that has the mark. It goes on until two listings
// in a row show no new one, since one can miss a child that is born meanwhile.
func (m Mark) killAll() {
	seen := map[int]bool{os.Getpid(): true}
	for quiet := 0; quiet < 2; quiet++ {
		for _, pid := range numbered("/proc") {
			if !seen[pid] && killWithDescendants(pid, m.isOn, seen) {
				quiet = -1
			}
		}
	}
}

// killWithDescendants holds the process while it asks whether it belongs, so that a
// reused id cannot be hit. Descendants can have another mark, from an inner sbx. They
// are killed first, while their parent is stopped and they can still be found.
func killWithDescendants(pid int, belongs func(pid int) bool, seen map[int]bool) bool {
	if !belongs(pid) {
		return false
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if !belongs(pid) {
		return false
	}
	seen[pid] = true
	_ = unix.PidfdSendSignal(fd, unix.SIGSTOP, nil, 0) // it may have exited
	for _, child := range children(pid) {
		if !seen[child] {
			killWithDescendants(child, func(child int) bool { return ReadStat(child).Parent() == pid }, seen)
		}
	}
	_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
	return true
}

// Parent is the id of the process's parent, or 0 if it is gone.
func (s Stat) Parent() int { return int(s.Int(4)) }
