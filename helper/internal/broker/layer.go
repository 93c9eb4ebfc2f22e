//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// A process may confine itself further, with Landlock or by running sbx, and
// must not win back through the broker what it gave up. The broker marks it by
// lowering its hard RLIMIT_LOCKS, which Linux no longer uses, children inherit,
// and the filter lets no one else change.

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
	memory    sharedMemory
	// guest is set for an inner sbx's.
	guest *guest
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
	if err != nil || l == nil || slices.ContainsFunc(l.sandboxes, func(s *sandbox) bool { return s.guest.gone() }) {
		return nil
	}
	return l
}

// mark puts the caller's process under further sandboxes and rulesets.
func (c *call) mark(more layer) (err error) {
	ls := &c.layers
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
		c.pruneLayers()
	}
	if ls.last == 0 || len(ls.byMark) >= maxLayers {
		return unix.E2BIG
	}
	// Another of its threads may have been marked since the call began.
	mark, err := markOf(int(c.TID))
	now := ls.byMark[mark]
	if err != nil || now == nil {
		return errGone
	}
	ls.last--
	ls.byMark[ls.last] = &layer{slices.Concat(now.sandboxes, more.sandboxes), slices.Concat(now.rulesets, more.rulesets)}
	if err := c.stillWaiting(); err != nil {
		return err
	}
	return unix.Prlimit(int(c.TID), unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: ls.last, Max: ls.last}, nil)
}

// pruneLayers forgets the marks that no process has. It lists them twice, since
// one listing can miss a child whose parent exits. A process that both miss is
// refused everything.
func (c *call) pruneLayers() {
	ls := &c.layers
	live := map[uint64]bool{ls.unmarked: true}
	for _, pid := range append(c.Tree.Members(), c.Tree.Members()...) {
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

// restrictSelf keeps a program's own ruleset, to act under it from now on.
func (c *call) restrictSelf(number int) error {
	if number < 0 {
		return errContinue // it only sets flags for logging
	}
	ruleset, err := c.borrow(number)
	if err != nil {
		return err
	}
	if kind, _ := c.pathOf(ruleset); kind != "anon_inode:[landlock-ruleset]" {
		return unix.EBADFD
	}
	// Each thread of a program may ask in turn.
	if !c.enforces(ruleset) {
		if ruleset, err = unix.FcntlInt(uintptr(ruleset), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return err
		}
		if err := c.mark(layer{rulesets: []int{ruleset}}); err != nil {
			return err
		}
	}
	return errContinue
}

// enforces reports whether the caller is known to be under this very ruleset.
func (c *call) enforces(ruleset int) bool {
	return slices.ContainsFunc(c.layer.rulesets, func(own int) bool { return sameFile(own, unix.Getpid(), ruleset) == nil })
}

// sameFile returns nil if a descriptor of the broker's and one of the thread tid
// are one open file, and errDiffers if they are not.
func sameFile(own, tid, its int) error {
	const files = 0 // KCMP_FILE
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(unix.Getpid()), uintptr(tid), files, uintptr(own), uintptr(its), 0)
	if errno == 0 && order != 0 {
		return errDiffers
	}
	return asError(errno)
}

var errDiffers = errors.New("different files")

// addRule keeps a program from widening a ruleset that the broker acts under.
// The kernel took a copy of it, and the broker cannot.
func (c *call) addRule() error {
	if len(c.layer.rulesets) == 0 {
		return errContinue
	}
	ruleset, err := c.borrow(c.int(0))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(c.layer.rulesets, func(own int) bool { return !errors.Is(sameFile(own, unix.Getpid(), ruleset), errDiffers) }) {
		return unix.EPERM
	}
	const pathRuleSize, parentAt = 12, 8
	var rule [16]byte
	if c.int(1) != unix.LANDLOCK_RULE_PATH_BENEATH {
		err = c.read(c.Args[2], rule[:])
	} else if err = c.read(c.Args[2], rule[:pathRuleSize]); err == nil {
		var parent int
		parent, err = c.borrow(int(int32(binary.NativeEndian.Uint32(rule[parentAt:]))))
		binary.NativeEndian.PutUint32(rule[parentAt:], uint32(parent))
	}
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset), uintptr(c.Args[1]), uintptr(unsafe.Pointer(&rule)), uintptr(c.Args[3]), 0, 0)
	return asError(errno)
}

// act runs f under the rulesets that the caller has put on itself.
func (c *call) act(f func() error) error {
	if len(c.layer.rulesets) == 0 {
		return f()
	}
	return c.onOwnThread(f)
}

// onOwnThread is act on a thread that ends afterwards, so f may confine it further.
func (c *call) onOwnThread(f func() error) error {
	var err error
	done := make(chan any)
	go func() {
		defer func() { done <- recover() }()
		err = c.enlist()
		for _, ruleset := range c.layer.rulesets {
			err = cmp.Or(err, landlock.Restrict(ruleset))
		}
		if err == nil {
			err = f()
		}
	}()
	if cause := <-done; cause != nil {
		panic(cause) // on the worker, which has the command ended
	}
	return err
}

// opens is act for a function that returns a new descriptor, which it holds.
func (c *call) opens(open func() (int, error)) (fd int, err error) {
	err = c.act(func() (err error) {
		if fd, err = open(); err == nil {
			c.held = append(c.held, fd) // above the ceiling too: it has had its effect
		}
		return err
	})
	return fd, err
}
