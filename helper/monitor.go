//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/internal/audit"
	"github.com/sbx/sbx/helper/internal/prompt"
	"github.com/sbx/sbx/helper/internal/supervise"
	"github.com/sbx/sbx/policy"
)

// monitor hears what a run does, from the broker and the proxy alike. It is
// safe for concurrent use.
type monitor struct {
	policy  *policy.Resolved
	denials explain.Log
	// log is nil unless the run is audited. fail ends the run.
	log  *audit.Log
	fail func(error)
	// prompter is nil unless denials are put to a person.
	prompter *prompt.Prompter
	// serves, if set, reports a connection that only one of the run's services can get.
	serves func(policy.Request) bool
}

func newMonitor(j Job, r *policy.Resolved, to observers, s *supervise.Supervisor) *monitor {
	m := &monitor{policy: r, log: to.log, fail: s.Fail}
	if r.Policy.Ask {
		m.prompter = to.approvers.NewPrompter(j.Argv, s, func() *prompt.Overrides {
			host := j.context().Host(r.Scratch)
			host.Self, _ = os.Executable() // the policy was resolved with it
			return prompt.NewOverrides(r, host)
		}, m.answered)
	}
	return m
}

// Denied records a denial, unless the act is allowed after all, for a service
// or by a person. ctx ends if whoever asked is gone.
func (m *monitor) Denied(ctx context.Context, q policy.Request, d policy.Decision) (approved bool) {
	if q.Op == policy.Complain {
		m.denials.Add(q, d) // it is no act, so it is neither logged nor asked about
		return false
	}
	forService := m.serves != nil && m.serves(q)
	worthAsking := m.prompter != nil && !explain.IsProbe(q)
	if forService || worthAsking && m.prompter.Approves(ctx, q, d) {
		return true
	}
	m.refused(q, d)
	return false
}

// refused records a denial that is final.
func (m *monitor) refused(q policy.Request, d policy.Decision) {
	m.denials.Add(q, d)
	m.logged(m.log.Denied(q, d))
}

// answered records the answer to a question about q, and who or what gave it.
// It reports whether the act may go ahead: an approval that is not logged does not count.
func (m *monitor) answered(q policy.Request, approved bool, by string) bool {
	return m.logged(m.log.Approval(q, approved, by)) && approved
}

// Started hears of each program, while the policy logs or judges them.
func (m *monitor) Started(pid int, path string, argv []string, dir string) {
	if !m.logged(m.log.Exec(pid, path, argv, dir)) && pid > 0 {
		_ = unix.Kill(pid, unix.SIGKILL) // it is still held in its exec, and must not run unlogged
	}
}

// decide judges a request of the proxy.
func (m *monitor) decide(q policy.Request) policy.Decision {
	d := m.policy.Decide(q)
	if !d.Allowed && m.prompter != nil && q.Addr.IsValid() {
		d = m.policy.DecideAsListed(q)
	}
	d.Allowed = d.Allowed || m.Denied(context.Background(), q, d)
	// A name is asked about first, and then each of its addresses.
	if d.Allowed && !q.Addr.IsValid() && !m.logged(m.log.Proxied(q)) {
		return policy.Decision{Why: policy.AuditFailed.Reason()}
	}
	return d
}

// logged takes the result of a write to the log, and ends the run if it failed.
func (m *monitor) logged(err error) bool {
	if err != nil {
		m.fail(err)
	}
	return err == nil
}
