package helper

import (
	"os"
	"os/user"
	"path"
	"strings"

	"github.com/sbx/sbx/helper/internal/report"
	"github.com/sbx/sbx/policy"
)

// Learn is Run, but it sees denied reads too, and explains every denial whether
// the command fails or not.
func Learn(args, env []string) Outcome {
	j, err := parseArgs(args)
	j.learning, j.policy.ReportReads = true, true
	return j.enter(env, err)
}

// explain puts the denials into the outcome. Only a failed run pays for advice.
func (j *job) explain(o Outcome, log *report.Log, r *policy.Resolved) Outcome {
	o.Workspace = r.Workspace
	if o.ExitCode == ExitRefused && o.Err != nil || o.ExitCode == 0 && !j.learning {
		o.Denials, o.Unlisted = log.Denials()
		return o
	}
	o.Denials, o.Unlisted = j.advisor(r).Explain(log)
	if !j.learning && len(o.Denials) > report.MaxListed {
		for _, d := range o.Denials[report.MaxListed:] {
			o.Unlisted += 1 + d.More
		}
		o.Denials = o.Denials[:report.MaxListed]
	}
	return o
}

func (j *job) advisor(r *policy.Resolved) *report.Advisor {
	variable := func(name string) string { return policy.Getenv(j.env, name) }
	a := &report.Advisor{Policy: r, Resolve: j.tryHint, Command: report.ReadCommand(j.argv, j.dir, variable)}
	homes := []string{variable("HOME")}
	if u, err := user.Current(); err == nil {
		homes = append(homes, u.HomeDir)
	}
	for _, home := range homes {
		if path.IsAbs(home) {
			a.Homes = append(a.Homes, policy.RealPath(home))
		}
	}
	return a
}

// imagine resolves p as a run would, and makes nothing.
func (j *job) imagine(p policy.Policy) (*policy.Resolved, error) {
	self, _ := os.Executable() // without it, one rule is missing from a hint
	return policy.Resolve(p, policy.Host{Workspace: j.workspace, Env: j.env, Self: self, Scratch: j.tempFolders()[0] + "/sbx-scratch"})
}

// tryHint is imagine, and refuses as a run would a policy that opens the audit log.
func (j *job) tryHint(p policy.Policy) (*policy.Resolved, error) {
	r, err := j.imagine(p)
	if err != nil || p.Audit == "" {
		return r, err
	}
	log, err := policy.AuditPath(p, policy.Host{Workspace: j.workspace, Env: j.env})
	if err != nil {
		return nil, err
	}
	return r, r.CheckAudit(log)
}

// NoteWithheld fills in Withheld after a failed run. env is the caller's
// environment, and passed the one that the helper got.
func (o *Outcome) NoteWithheld(argv, env, passed []string) {
	if o.ExitCode != 0 && o.Workspace != "" && o.Err == nil {
		o.Withheld = report.Withheld(argv, env, passed)
	}
}

// explanation words the denials and the withheld variables.
func (o Outcome) explanation() []string {
	lines := report.Lines(o.Denials, o.Unlisted, o.Workspace)
	if len(o.Withheld) == 0 {
		return lines
	}
	var flags Denial
	for _, name := range o.Withheld {
		flags.Allow = append(flags.Allow, "--env", name)
	}
	return append(lines, "withheld "+strings.Join(o.Withheld, ", ")+": only known, harmless variables pass (allow with "+flags.Flags("")+")")
}

// Relative shortens a path in the workspace to the form that flags and settings take.
func (o Outcome) Relative(p string) string { return report.Relative(p, o.Workspace) }

// Printable escapes whatever a terminal could take for a command or a new line.
func Printable(text string) string { return report.Printable(text) }
