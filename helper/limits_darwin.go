package helper

import (
	"fmt"

	"github.com/sbx/sbx/helper/internal/limits"
	"github.com/sbx/sbx/policy"
)

// limited refuses every limit: macOS cannot follow all of a command's descendants.
func (j *job) limited(_ *supervisor, c command, run func(command) Outcome) Outcome {
	if limits.Any(j.policy.Limits) {
		return refused(fmt.Errorf("%w: --memory, --pids, --cpu-time, --cpus and --file-size cannot be enforced on macOS: use --timeout alone", policy.ErrInvalid))
	}
	return run(c)
}
