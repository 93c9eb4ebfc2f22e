package pool

import (
	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
)

// MakeScratch sets Scratch to a new directory. The caller removes it with
// RemoveScratch; if it is killed first, a later run does.
func (c *Pool) MakeScratch() (err error) {
	c.Scratch, err = setup.Context{Workspace: c.Workspace, Env: c.Env}.NewSharedScratch()
	return err
}

// RemoveScratch deletes the scratch directory, if there is one.
func (c *Pool) RemoveScratch() error {
	if c.Scratch == "" {
		return nil
	}
	return scratch.Remove(c.Scratch)
}

// LogApproval puts the answer to a host's own question, about the act q, into
// the audit log if there is one. It is a run of its own, which starts nothing.
// The log leaves out the secrets of env.
func (c *Pool) LogApproval(q policy.Request, r approval.Request, a approval.Answer, env []string) error {
	argv := []string{r.Tool, r.Command, r.Session}
	confined := c.Policy
	confined.Mode = policy.ReadOnly // otherwise ForAudit counts on all of env being passed
	log, err := setup.Context{Workspace: c.Workspace, Env: c.Env}.OpenAudit(c.Policy, argv, environ.ForAudit(confined, env, argv))
	if err != nil {
		return protocol.Refused(err).Err
	}
	var o protocol.Outcome
	if err := log.Approval(q, a.Approved, a.By); err != nil {
		o = protocol.Refused(err)
	} else if !a.Approved {
		o.ExitCode = protocol.ExitRefused
	}
	return log.Finish(o).Err
}
