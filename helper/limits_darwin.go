package helper

import (
	"cmp"
	"fmt"

	"github.com/sbx/sbx/helper/internal/limits"
	"github.com/sbx/sbx/policy"
)

// limited refuses every limit: macOS cannot follow all of a command's descendants.
// For the same reason deny_command is held against a shell's text here.
func (j *job) limited(_ *supervisor, c command, run func(command) Outcome) Outcome {
	if limits.Any(j.policy.Limits) {
		return refused(fmt.Errorf("%w: --memory, --pids, --cpu-time, --cpus and --file-size cannot be enforced on macOS: use --timeout alone", policy.ErrInvalid))
	}
	if pattern, denied := policy.MatchCommandLine(j.policy.DenyCommands, j.argv); denied {
		q := policy.Request{Op: policy.Execute, Command: policy.CommandText(j.argv[0], j.argv[1:])}
		d := policy.Decision{Why: "deny_command has " + pattern}
		return refused(cmp.Or(j.log.Denied(q, d), fmt.Errorf("denied run %s: %s: leave that command out of the shell's text", j.argv[0], d.Why)))
	}
	return run(c)
}
