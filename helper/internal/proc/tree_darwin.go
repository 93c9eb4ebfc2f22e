package proc

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc/lineage"
)

// listEvery is how often the processes are listed while the command runs.
const listEvery = 100 * time.Millisecond

// Tree is the command's descendants, as far as they can be followed: macOS has
// no subreaper, and gives every orphan to launchd.
type Tree struct {
	mu     sync.Mutex
	family *lineage.Family
	// strangers are children that were there before: a shell can leave some
	// behind when it replaces itself with sbx.
	strangers []int
}

// NewTree fails where processes cannot be listed.
func NewTree(bool) (*Tree, error) {
	listing, err := list()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w: sbx cannot run inside another sandbox on macOS", err)
	}
	t := new(Tree)
	for _, p := range listing {
		if p.Parent == os.Getpid() {
			t.strangers = append(t.strangers, p.ID)
		}
	}
	return t, nil
}

// Started follows the command from now on. It must not have been reaped yet.
func (t *Tree) Started(pid int) {
	listing, _ := list() // it has just worked
	var command lineage.Process
	group := 0
	for _, p := range listing {
		if p.ID == pid {
			command = p
		} else if p.Parent == os.Getpid() && p.Group == p.ID && !slices.Contains(t.strangers, p.ID) {
			group = p.ID // of NewGroup; the command may have exited and left orphans in it
		}
	}
	t.family = lineage.New(command, group)
	go func() {
		for range time.Tick(listEvery) {
			t.Members()
		}
	}()
}

// Members lists the command's processes.
func (t *Tree) Members() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	listing, err := list()
	if err != nil || t.family == nil {
		return nil
	}
	// One that sudo has made root's can be neither ended nor waited for.
	return slices.DeleteFunc(t.family.Update(listing), func(pid int) bool { return unix.Kill(pid, 0) != nil })
}

// Empty reports whether no known process of the command is left.
func (t *Tree) Empty() bool { return len(t.Members()) == 0 }

// Signal signals every known process of the command.
func (t *Tree) Signal(signal unix.Signal) {
	for _, pid := range t.Members() {
		_ = unix.Kill(pid, signal) // it may have exited
	}
}

// Kill kills every known process of the command: call it until Empty.
func (t *Tree) Kill() { t.Signal(unix.SIGKILL) }
