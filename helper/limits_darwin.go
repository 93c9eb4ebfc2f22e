package helper

import (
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
		return refused(j.denyRun(j.execution(j.argv[0]), pattern, "leave that command out of the shell's text"))
	}
	return run(c)
}
