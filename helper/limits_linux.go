//go:build amd64 || arm64

package helper

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/limits"
)

// limited calls run, which starts c and waits for it, under the policy's limits.
func (j *job) limited(s *supervisor, c command, run func(command) Outcome) Outcome {
	if !limits.Any(j.policy.Limits) {
		return run(c)
	}
	guard, err := limits.Start(j.policy.Limits, s.tree, s.fail)
	if err != nil {
		return refused(err)
	}
	c.Bounds, s.watched = guard.Bounds(), true
	o := run(c)
	late := guard.Stop(o.ExitCode)
	if over, ok := errors.AsType[*limits.Exceeded](o.Err); ok {
		o.ExitCode, o.Limit = 128+int(unix.SIGKILL), over.Name
	} else if late != nil && o.Err == nil && !o.TimedOut {
		o.Err, o.Limit = refused(late).Err, late.Name
	}
	return o
}
