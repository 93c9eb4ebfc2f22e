package supervise

import "github.com/sbx/sbx/helper/internal/proc"

// watchdog does nothing here, where no limit of another process can be read as a mark.
type watchdog struct{}

func newWatchdog() watchdog { return watchdog{} }

func (watchdog) start(*proc.Tree) (stop func(), err error) { return func() {}, nil }
