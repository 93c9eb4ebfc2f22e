package supervise

import (
	"fmt"

	"github.com/sbx/sbx/helper/internal/limits"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
)

// limited refuses every limit: macOS cannot follow all of a command's descendants.
func (s *Supervisor) limited(l policy.Limits, c Command, run func(Command) protocol.Outcome) protocol.Outcome {
	if limits.Any(l) {
		return protocol.Refused(fmt.Errorf("%w: --memory, --pids, --cpu-time, --cpus and --file-size cannot be enforced on macOS: use --timeout alone", policy.ErrInvalid))
	}
	return run(c)
}
