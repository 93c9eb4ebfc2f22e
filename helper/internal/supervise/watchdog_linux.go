//go:build amd64 || arm64

package supervise

import (
	"fmt"
	"runtime"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/helper/internal/spawn"
	"github.com/sbx/sbx/helper/protocol"
)

// watchdog ends the command's processes if the helper is killed. The kernel ends only
// the first (PR_SET_PDEATHSIG), and the others would go on past any timeout.
type watchdog struct {
	mark   proc.Mark
	marked bool
}

// newWatchdog comes before any fork, so that each child has the mark.
func newWatchdog() (w watchdog) {
	w.mark, w.marked = proc.NewMark()
	return w
}

// start returns the function that stops it, for when no process of the command is left.
func (w watchdog) start(tree *proc.Tree) (stop func(), err error) {
	if !w.marked {
		return func() {}, nil
	}
	runtime.LockOSThread() // for the signal mask
	defer runtime.UnlockOSThread()
	process, err := spawn.StartWatchdog([]string{"sbx", protocol.Subcommand, protocol.EndMarked, w.mark.String()}, []string{protocol.BusyboxEntry})
	if err != nil {
		return nil, fmt.Errorf("start the watchdog: %w", err)
	}
	tree.Exclude(process.PID)
	return process.Stop, nil
}
