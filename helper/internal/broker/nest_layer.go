//go:build linux && (amd64 || arm64)

package broker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/helper/internal/tempentry"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// A process may confine itself further, with Landlock or by running sbx, and
// must not win back through the broker what it gave up. The broker marks it by
// lowering its hard RLIMIT_LOCKS, which Linux no longer uses, children inherit,
// and the filter lets no one else change: see getrlimit(2).
//
// The mark belongs to the process. So a ruleset that one thread has put on itself
// holds for all of them, in the calls that the broker performs.

const (
	// maxLayers bounds the marks in use at once.
	maxLayers = 4096
	// firstMark keeps the limit far above anything that a program would mind.
	firstMark = 1 << 62
)

// sandbox is one policy that a caller is under.
type sandbox struct {
	policy    *policy.Resolved
	monitor   Monitor
	streams   []landlock.Stream
	proxyPort uint16
	entries   *tempentry.Record
	births    births
	// inner is set if this is the sandbox of an inner sbx.
	inner *inner
}

// layer is all that a process is confined by. It never changes.
type layer struct {
	// sandboxes has the outermost first.
	sandboxes []*sandbox
	// rulesets are those that programs have put on themselves.
	rulesets []int
}

func (l *layer) innermost() *sandbox { return l.sandboxes[len(l.sandboxes)-1] }
func (l *layer) nested() bool        { return len(l.sandboxes) > 1 }

// in reports whether what l made belongs to s. A nil layer is the host.
func (l *layer) in(s *sandbox) bool { return l != nil && slices.Contains(l.sandboxes, s) }

func (l *layer) hasProxyAt(port uint16) bool {
	return port != 0 && slices.ContainsFunc(l.sandboxes, func(s *sandbox) bool { return s.proxyPort == port })
}

func (l *layer) anyPolicy(holds func(*policy.Resolved) bool) bool {
	return slices.ContainsFunc(l.sandboxes, func(s *sandbox) bool { return holds(s.policy) })
}

// layers finds a process's layer by its mark.
type layers struct {
	root *layer
	tree *proc.Tree
	used atomic.Bool

	mu     sync.Mutex
	byMark map[uint64]*layer
	// unmarked is the limit of a process that has no mark, and last the latest mark.
	unmarked, last uint64
	limit          int
}

func markOf(pid int) (uint64, error) {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	return limit.Max, err
}

// of returns nil for a process whose layer is gone.
func (ls *layers) of(pid int) *layer {
	if !ls.used.Load() {
		return ls.root
	}
	mark, err := markOf(pid)
	ls.mu.Lock()
	l := ls.byMark[mark]
	ls.mu.Unlock()
	if err != nil || l == nil || slices.ContainsFunc(l.sandboxes, func(s *sandbox) bool { return s.inner.gone() }) {
		return nil
	}
	return l
}

// mark puts the caller's process under further sandboxes and rulesets.
func (h *nestHandler) mark(more layer) (err error) {
	ls := h.layers
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byMark == nil {
		if ls.unmarked, err = markOf(0); err != nil {
			return err
		}
		ls.byMark, ls.last = map[uint64]*layer{ls.unmarked: ls.root}, min(ls.unmarked, firstMark)
		ls.used.Store(true)
	}
	if len(ls.byMark) >= max(ls.limit, pruneAt) {
		ls.prune()
	}
	if ls.last == 0 || len(ls.byMark) >= maxLayers {
		return unix.E2BIG
	}
	// Another of its threads may have been marked since the call began.
	mark, err := markOf(int(h.caller.TID))
	now := ls.byMark[mark]
	if err != nil || now == nil {
		return caller.ErrGone
	}
	ls.last--
	ls.byMark[ls.last] = &layer{slices.Concat(now.sandboxes, more.sandboxes), slices.Concat(now.rulesets, more.rulesets)}
	if err := h.caller.StillWaiting(); err != nil {
		return err
	}
	return unix.Prlimit(int(h.caller.TID), unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: ls.last, Max: ls.last}, nil)
}

// prune forgets the marks that no process has. It lists them twice, since
// one listing can miss a child whose parent exits. A process that both miss is
// refused everything.
func (ls *layers) prune() {
	live := map[uint64]bool{ls.unmarked: true}
	for _, pid := range append(ls.tree.Members(), ls.tree.Members()...) {
		mark, _ := markOf(pid)
		live[mark] = true
	}
	unused := map[int]bool{}
	for _, l := range ls.byMark {
		for _, ruleset := range l.rulesets {
			unused[ruleset] = true
		}
	}
	maps.DeleteFunc(ls.byMark, func(mark uint64, _ *layer) bool { return !live[mark] })
	for _, l := range ls.byMark {
		for _, ruleset := range l.rulesets {
			delete(unused, ruleset)
		}
	}
	for ruleset := range unused {
		_ = unix.Close(ruleset)
	}
	ls.limit = 2 * len(ls.byMark)
}
