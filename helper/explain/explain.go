package explain

import (
	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
)

// Run describes a command for which hints are wanted.
type Run struct {
	Workspace string
	// Env is the helper's environment.
	Env  hostenv.Env
	Argv []string
	// Dir is where the command starts.
	Dir string
	// All has every denial explained, whether the command fails or not.
	All bool
}

// Denials puts the denials of log into the outcome. A run that succeeds with none pays nothing.
func (run Run) Denials(o protocol.Outcome, log *Log, r *policy.Resolved) protocol.Outcome {
	o.Workspace = r.Workspace
	if o.ExitCode == 0 && !run.All && log.isUneventful() {
		return o
	}
	a := run.advisor(r)
	a.Status, a.ForPerson = o.ExitCode, run.All
	o.Denials, o.Unlisted = a.Explain(log)
	if !run.All && len(o.Denials) > MaxListed {
		for _, d := range o.Denials[MaxListed:] {
			o.Unlisted += 1 + d.More
		}
		o.Denials = o.Denials[:MaxListed]
	}
	return o
}

func (run Run) context() setup.Context { return setup.Context{Workspace: run.Workspace, Env: run.Env} }

func (run Run) advisor(r *policy.Resolved) *Advisor {
	return &Advisor{
		Policy: r, Resolve: run.tryHint, ForPerson: true, Home: run.Env.Home(),
		Command: ReadCommand(run.Argv, run.Dir, run.Env.Get), Homes: run.Env.Homes(new(realpath.Cache)),
	}
}

// tryHint resolves p, and refuses as a run would a policy that opens the audit log.
func (run Run) tryHint(p policy.Policy) (*policy.Resolved, error) {
	r, err := run.context().ResolveDry(p)
	if err != nil || p.Audit == "" {
		return r, err
	}
	log, err := resolve.AuditPath(p, run.context().Host(""))
	if err != nil {
		return nil, err
	}
	return r, resolve.CheckAudit(r, log)
}
