//go:build amd64 || arm64

package supervise

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/limits"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
)

// limited calls run, which starts c and waits for it, under the policy's limits.
func (s *Supervisor) limited(l policy.Limits, c Command, run func(Command) protocol.Outcome) protocol.Outcome {
	if !limits.Any(l) {
		return run(c)
	}
	guard, err := limits.Start(l, s.tree, s.sharedMemory, s.Fail)
	if err != nil {
		return protocol.Refused(err)
	}
	c.Bounds, s.watched = guard.Bounds(), true
	o := run(c)
	late := guard.Stop(o.ExitCode)
	if over, ok := errors.AsType[*limits.Exceeded](o.Err); ok {
		o.ExitCode, o.Limit = 128+int(unix.SIGKILL), over.Name
	} else if late != nil && o.Err == nil && !o.TimedOut {
		o.ExitCode = cmp.Or(o.ExitCode, 128+int(unix.SIGKILL))
		o.Err, o.Limit = protocol.Refused(late).Err, late.Name
	}
	if o.Limit == "memory" {
		limits.Files(s.sharedMemory).Free()
	}
	return o
}
