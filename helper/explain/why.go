package explain

import (
	"io/fs"
	"path"
	"slices"
	"strconv"

	"github.com/sbx/sbx/helper/internal/tempentry"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/realpath"
)

// Verdict is what a policy says about one act.
type Verdict struct {
	Allowed bool `json:"allowed"`
	// Masked is set if a read is allowed, and gives a copy without the secrets.
	Masked bool `json:"masked,omitempty"`
	// Denial describes the act, allowed or not.
	protocol.Denial
	// Rule words the path rule that decided, if one did.
	Rule string `json:"rule,omitempty"`
	// Flag and Entry are the setting that decided. Flag is empty for a default.
	Flag  string `json:"flag,omitempty"`
	Entry string `json:"entry,omitempty"`
	// Gets words what the command finds in a variable that is withheld.
	Gets string `json:"gets,omitempty"`
	// Note says how the same content can still be read.
	Note string `json:"note,omitempty"`
	// Workspace is the workspace's real path.
	Workspace string `json:"workspace,omitempty"`
}

// Why judges an act as a run with the environment env would, and does nothing.
// action is read, write, connect or env. A relative path is taken from the current directory.
func Why(p policy.Policy, workspace string, env []string, action, target string) (Verdict, error) {
	if action == "env" {
		return whyVariable(p, env, target)
	}
	workspace, err := realpath.Absolute(workspace)
	if err != nil {
		return Verdict{}, err
	}
	run := Run{Workspace: workspace, Env: environ.ForHelper(p, env), Argv: []string{target}}
	run.Dir, _ = realpath.Absolute(".") // only hints use it
	q, err := request(action, target, run.Env.Get("HOME"))
	if err != nil {
		return Verdict{}, err
	}
	v := Verdict{Action: q.Verb(), Target: q.Target()}
	if !p.Confines() {
		why := policy.ByUnconfinedMode.With(string(p.Name()))
		v.Allowed, v.Reason, v.Flag = true, why.String(), string(why.Setting())
		return v, p.Validate()
	}
	r, err := run.context().ResolveDry(p)
	if err != nil {
		return v, err
	}
	if q.Op == policy.Read && q.Type&fs.ModeDevice != 0 && !landlock.NewPlan(r, 0).TrapReads {
		q.Type = 0 // the floor judges this read, and it goes by the path alone
	}
	d := tempentry.For(r).Decide(r, q, false)
	if q.Op == policy.Create {
		q, d = decideNewPath(r, q)
	} else if q.Own {
		d.Why = policy.StandardStream.Reason()
	}
	v.Allowed, v.Masked, v.Reason, v.Workspace = d.Allowed || d.Masked, d.Masked, d.Why.String(), r.Workspace
	if !v.Allowed {
		v.Denial = run.advisor(r).Advise(q, d)
	}
	if q.Op == policy.Read && !d.Allowed {
		v.Note = openHistory(r, q.Path)
	}
	if d.Rule != nil {
		v.Rule = path.Join(d.Rule.Path, d.Rule.Glob) + " is " + [...]string{
			policy.Readable: "readable", policy.Writable: "writable", policy.Protected: "protected", policy.Hidden: "hidden",
		}[d.Rule.Effect]
	}
	v.Flag, v.Entry = run.setting(p, q, d)
	return v, nil
}

// decideNewPath judges the steps by which a command would make a file that is
// not there: each missing directory, then the file. It returns the first that
// is denied, or else the last.
func decideNewPath(r *policy.Resolved, file policy.Request) (q policy.Request, d policy.Decision) {
	steps := []policy.Request{file}
	for dir := path.Dir(file.Path); !realpath.Exists(dir); dir = path.Dir(dir) {
		steps = append(steps, policy.Request{Op: policy.Mkdir, Path: dir, Exclusive: true})
	}
	for _, q = range slices.Backward(steps) {
		// What lies in a new entry of a shared temp directory is the command's own.
		q.OwnEntry = d.Why.Cause == policy.InSharedTemp
		q.NewOwner = realpath.Lstat(r.SettingsOwner(q.Path)).Absent()
		d = tempentry.For(r).Decide(r, q, false)
		// The name may be meant for a directory, which can go where a file would stand in a rule's way.
		if cause := d.Why.Cause; q.Op == policy.Create && (cause == policy.LeadsToRule || cause == policy.TopOfGrant) {
			q.Op = policy.Mkdir
			d = r.Decide(q)
		}
		if !d.Allowed {
			break
		}
	}
	return q, d
}

// setting finds the flag, and the entry of its list, that a decision rests on.
func (run Run) setting(p policy.Policy, q policy.Request, d policy.Decision) (flag, entry string) {
	// alone finds the entry that allows the act with no other beside it.
	alone := func(entries []string, set func(*policy.Policy, []string)) string {
		for i, entry := range entries {
			narrowed := p
			set(&narrowed, entries[i:i+1])
			if r, err := run.context().ResolveDry(narrowed); err == nil && r.Decide(q).Allowed {
				return entry
			}
		}
		return ""
	}
	switch d.Why.Cause {
	case policy.ByRead, policy.ByWrite, policy.ByDenyRead, policy.ByDenyWrite, policy.ByMask:
		entry = d.Why.Detail
	case policy.ByAllowPort:
		entry = strconv.Itoa(int(q.Port))
	case policy.ByAllowSocket:
		entry = alone(p.AllowSockets, func(p *policy.Policy, one []string) { p.AllowSockets = one })
	case policy.ByAllowHost:
		if entry = alone(p.AllowHosts, func(p *policy.Policy, one []string) { p.AllowHosts, p.Credentials = one, nil }); entry == "" {
			return "credentials", ""
		}
	}
	return string(d.Why.Setting()), entry
}
