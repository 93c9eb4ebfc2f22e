package helper

import (
	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/policy"
)

// LogApproval puts the answer to a host's own question, about the act q, into
// the audit log if there is one. It is a run of its own, which starts nothing.
// The log leaves out the secrets of env.
func (c *Crew) LogApproval(q policy.Request, r approval.Request, a approval.Answer, env []string) error {
	j := job{policy: c.Policy, workspace: c.Workspace, argv: []string{r.Tool, r.Command, r.Session}}
	confined := c.Policy
	confined.Mode = policy.ReadOnly // otherwise AuditEnv counts on all of env being passed
	j.env = append(confined.AuditEnv(env, j.argv), c.Env...)
	return j.logged(func() Outcome {
		if err := j.log.Approval(q, a.Approved, a.By); err != nil {
			return refused(err)
		} else if !a.Approved {
			return Outcome{ExitCode: ExitRefused}
		}
		return Outcome{}
	}).Err
}
