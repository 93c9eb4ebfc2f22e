package proc

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxDepth bounds a walk up the parents, which can change under it.
const maxDepth = 1 << 16

// Tree is the descendants that this process gets from now on.
type Tree struct {
	self int
	// strangers are children that were there before: a shell can leave some
	// behind when it replaces itself with sbx.
	strangers []int
	// filters is how many seccomp filters this process has, or -1 if the
	// command gets no more than that.
	filters int
	// watchdog is a child that is the helper's own.
	watchdog atomic.Int64
}

// NewTree makes this process the parent of every orphan below it. With
// confined, the command will run under one more seccomp filter than its caller.
func NewTree(confined bool) (*Tree, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	t := &Tree{self: os.Getpid(), filters: -1}
	if hasChildren(unix.WALL) {
		t.strangers = children(t.self)
		if own, err := Status(t.self); err == nil && confined {
			t.filters = own.Int("Seccomp_filters")
		}
	}
	return t, nil
}

// Started records the command, for systems that find descendants by its group.
func (*Tree) Started(int) {}

// Exclude leaves out a child that sends no SIGCHLD.
func (t *Tree) Exclude(watchdog int) { t.watchdog.Store(int64(watchdog)) }

// hasChildren sees those that send no SIGCHLD only with WALL. An orphan always sends it.
func hasChildren(flags int) bool {
	return unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|flags, nil) != unix.ECHILD
}

// Threads lists the threads of pid.
func Threads(pid int) []int { return numbered("/proc/" + strconv.Itoa(pid) + "/task") }

// children lists the children of every thread of pid.
func children(pid int) []int {
	var found []int
	for _, thread := range Threads(pid) {
		text, err := Read(pid, "task/"+strconv.Itoa(thread)+"/children")
		if err != nil && thread == pid {
			return scanChildren(pid) // a kernel without CONFIG_PROC_CHILDREN
		}
		for word := range strings.FieldsSeq(text) {
			child, _ := strconv.Atoi(word)
			found = append(found, child)
		}
	}
	return found
}

func scanChildren(pid int) []int {
	return slices.DeleteFunc(numbered("/proc"), func(other int) bool {
		status, _ := Status(other)
		return status.Int("PPid") != pid
	})
}

func numbered(dir string) []int {
	entries, _ := os.ReadDir(dir) // gone with its process
	var numbers []int
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// owns reports whether a child of this process belongs to the command. A
// stranger's orphan is known by having no filter of its own.
func (t *Tree) owns(child int) bool {
	if int64(child) == t.watchdog.Load() {
		return false
	}
	if len(t.strangers) == 0 {
		return true
	}
	status, _ := Status(child)
	// A leader that has exited shows no filters, while its threads run on.
	return !slices.Contains(t.strangers, child) && (status.Int("Seccomp_filters") > t.filters || status.Text("State") == "Z")
}

// Contains reports whether a process or thread belongs to the command.
func (t *Tree) Contains(pid int) bool {
	for at, depth := pid, 0; depth < maxDepth && at > 0; depth++ {
		status, err := Status(at)
		switch parent := status.Int("PPid"); {
		case err != nil && at == pid:
			return false
		case err != nil:
			at = pid // an ancestor has just exited
		case parent == t.self:
			return t.owns(status.Int("Tgid"))
		default:
			at = parent
		}
	}
	return false
}

func (t *Tree) roots() []int {
	return slices.DeleteFunc(children(t.self), func(child int) bool { return !t.owns(child) })
}

// Empty reports whether no process of the command is left, reaped or not.
func (t *Tree) Empty() bool {
	return !hasChildren(0) || len(t.strangers) > 0 && len(t.roots()) == 0
}

// Members lists the command's processes, parents first.
func (t *Tree) Members() []int {
	members := t.roots()
	for i := 0; i < len(members) && i < maxMembers; i++ {
		members = append(members, children(members[i])...)
	}
	return members
}

// maxMembers ends a listing that a fork bomb keeps feeding.
const maxMembers = 1 << 16

// Send signals pid if it belongs to the command. It holds the process while it
// checks, so that a reused id cannot be hit.
func (t *Tree) Send(pid int, signal unix.Signal) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if !t.Contains(pid) {
		return unix.EPERM
	}
	return unix.PidfdSendSignal(fd, signal, nil, 0)
}

// Signal signals every process of the command.
func (t *Tree) Signal(signal unix.Signal) {
	for _, pid := range t.Members() {
		_ = t.Send(pid, signal) // it may have exited
	}
}

// Kill kills this process's children, whose own children then become this
// process's: call it until Empty. Only the goroutine that reaps may call it,
// since an id that it has not reaped cannot be reused.
func (t *Tree) Kill() {
	roots := make(chan []int)
	go func() {
		// Listing them takes descriptors, and the command can make the helper use
		// up all of its own. This thread frees a few in a table of its own.
		runtime.LockOSThread()
		var limit unix.Rlimit
		if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur > 16 {
			_ = unix.CloseRange(uint(limit.Cur-2), math.MaxUint32, unix.CLOSE_RANGE_UNSHARE) // it usually has some anyway
		}
		roots <- t.roots()
	}()
	for _, pid := range <-roots {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}
