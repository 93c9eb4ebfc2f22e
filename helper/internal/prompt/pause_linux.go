//go:build amd64 || arm64

package prompt

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

const getTermios, flushAndSetTermios = unix.TCGETS, unix.TCSETSF

// pauseTree stops every thread of the command. A timer of its own can continue
// it all the same, so resume checks that no thread has been scheduled since.
func pauseTree(tree *proc.Tree) (resume func() (still bool)) {
	const attempts, apart = 200, 10 * time.Millisecond
	var stopped []int
	var before map[int]int
	settled := false
	for i := 0; i < attempts && !settled; i++ {
		for _, pid := range tree.Members() {
			if status, _ := proc.Status(pid); status.Text("State") != "T" && !slices.Contains(stopped, pid) {
				stopped = append(stopped, pid)
			}
			// A thread that the broker holds would keep a signal for the whole process to itself.
			for _, thread := range proc.Threads(pid) {
				if status, _ := proc.Status(thread); !isHalted(status) && tree.Contains(pid) {
					_ = unix.Tgkill(pid, thread, unix.SIGSTOP) // it may have exited
				}
			}
		}
		time.Sleep(apart)
		now := switches(tree)
		settled, before = now != nil && maps.Equal(now, before), now
	}
	return func() bool {
		still := settled && maps.Equal(switches(tree), before)
		// Children first, so that no shell sees its job stopped.
		for _, pid := range slices.Backward(stopped) {
			_ = tree.Send(pid, unix.SIGCONT) // it may have been killed
		}
		return still
	}
}

// isHalted reports a thread that runs no more of its program until it is continued.
func isHalted(status proc.Fields) bool {
	switch status.Text("State") {
	case "T", "t", "Z", "X", "":
		return true
	case "R":
		return false
	}
	return status.Bits("SigPnd", 16)&(1<<(unix.SIGSTOP-1)) != 0
}

// switches counts how often each thread has left a CPU. It is nil unless all are halted.
func switches(tree *proc.Tree) map[int]int {
	counts := map[int]int{}
	for _, pid := range tree.Members() {
		for _, thread := range proc.Threads(pid) {
			status, _ := proc.Status(thread)
			if !isHalted(status) {
				return nil
			}
			counts[thread] = status.Int("voluntary_ctxt_switches") + status.Int("nonvoluntary_ctxt_switches")
		}
	}
	return counts
}
