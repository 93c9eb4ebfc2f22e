package explain

import (
	"errors"
	"time"

	"github.com/sbx/sbx/policy"
)

// Trying a hint resolves the policy anew, which takes as long as the workspace has
// repositories. So the likeliest causes are tried, and once that has cost both of
// these, the rest get the flag that their denial names.
const (
	trialTime = 150 * time.Millisecond
	// trialPaths keeps a busy machine from cutting the trials of an ordinary workspace short.
	trialPaths = 3000
)

// trials is what trying hints has cost so far.
type trials struct {
	took  time.Duration
	paths int
}

var errUntried = errors.New("trying hints has taken too long")

// try resolves the policy with h added.
func (a *Advisor) try(h hint) (*policy.Resolved, error) {
	if a.trials.took > trialTime && a.trials.paths > trialPaths {
		return nil, errUntried
	}
	began := time.Now()
	r, err := a.Resolve(h.onto(a.Policy.Policy))
	a.trials.took += time.Since(began)
	counted := a.Policy
	if err == nil {
		counted = r
	}
	a.trials.paths += len(counted.Rules) + len(counted.TopDirs)
	return r, err
}
