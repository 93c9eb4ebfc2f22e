//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"context"

	"github.com/sbx/sbx/helper/internal/report"
	"github.com/sbx/sbx/policy"
)

// monitor hears what a run does, from the broker and the proxy alike. It is
// safe for concurrent use.
type monitor struct {
	policy  *policy.Resolved
	denials report.Log
}

// Denied records a denial, and reports whether a person has allowed the act
// after all. ctx ends if whoever asked is gone.
func (m *monitor) Denied(_ context.Context, q policy.Request, d policy.Decision) (approved bool) {
	m.denials.Add(q, d)
	return false
}

// Started hears of each program, while the policy logs or judges them.
func (m *monitor) Started(pid int, path string, argv []string, dir string) {}

// decide judges a request of the proxy.
func (m *monitor) decide(q policy.Request) policy.Decision {
	d := m.policy.Decide(q)
	d.Allowed = d.Allowed || m.Denied(context.Background(), q, d)
	return d
}
