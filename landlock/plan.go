// Package landlock turns a resolved policy into a Landlock ruleset: the floor
// under a sandboxed command. Children inherit it, and nothing lifts it.
//
// Landlock can only grant, so the floor is narrower than the policy wherever a
// denied path could lie in an allowed directory; the broker adds the rest. It does
// not hide names or sizes, judge metadata, or revoke open descriptors.
// See landlock(7).
package landlock

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
)

// Plan is a ruleset in terms of paths.
type Plan struct {
	// ABI is the version of Landlock that the plan is for.
	ABI int
	// Read and Write are granted with all beneath them.
	Read, Write []string
	// Around maps a directory to the case-folded names in it that are not
	// granted. All that it holds besides, at the start, is readable.
	Around map[string][]string
	// Devices can be read, written and controlled.
	Devices []string
	// TrapReads is set if the floor cannot express what may be read. It is then
	// wider than the policy, and the broker has to perform or refuse every open.
	TrapReads bool
	// NeedsNoBroker is set if the floor expresses all that may be written, and holds
	// without the broker's help.
	NeedsNoBroker bool
	// CloseTCP is set if the command may not bind or connect on its own.
	CloseTCP bool
	// Descriptors are those that the command inherits beside its standard streams.
	Descriptors []int
	// CloseUnix is set if, of the unix sockets that have a path and were bound outside, it
	// reaches only Sockets. It takes ABIUnix, and is for a run with no broker to judge them.
	CloseUnix bool
	Sockets   []string

	// skip is Around by case-folded directory, with those that are not readable.
	skip   map[string][]string
	policy *policy.Resolved
}

// NewPlan plans the floor for a kernel with the given ABI.
func NewPlan(r *policy.Resolved, abi int) Plan {
	p := Plan{ABI: abi, Around: map[string][]string{}, CloseTCP: abi >= ABITCP && !r.OpenNetwork()}
	p.NeedsNoBroker = abi >= ABITruncate
	p.TrapReads = r.Policy.ReportReads
	var open []string // directories in which new files have to be readable
	for i := range r.Rules {
		if rule := &r.Rules[i]; rule.Effect == policy.Writable && p.planWrite(r, rule) {
			open = append(open, rule.Path)
		}
	}
	p.planReads(r, open)
	p.NeedsNoBroker = p.NeedsNoBroker && !p.TrapReads
	return p
}

// planWrite reports whether the rule makes a directory of files writable.
func (p *Plan) planWrite(r *policy.Resolved, rule *policy.Rule) bool {
	inside := rule.Path + "/-"
	switch {
	case rule.Glob != "":
		p.NeedsNoBroker = false
		return false
	case rule.Shared:
		p.NeedsNoBroker = false // Landlock cannot tell whose an entry is
		return r.MayRead(rule.Path)
	case !r.Decide(policy.Request{Op: policy.Write, Path: path.Clean(inside)}).Allowed && !r.GlobBeneath(rule.Path):
		return false // outranked
	case rule.Source == policy.FromDevices, policy.Within(rule.Path, "/dev") && !policy.Within(rule.Path, "/dev/shm"):
		if r.DeniesBeneath(rule.Path) {
			p.NeedsNoBroker = false
		} else {
			p.Devices = append(p.Devices, rule.Path)
		}
		return false
	case rule.Absent, rule.File, r.DeniesBeneath(rule.Path):
		p.NeedsNoBroker = false
	default:
		p.Write = append(p.Write, rule.Path)
	}
	return !rule.Absent && !rule.File
}

func (p *Plan) planReads(r *policy.Resolved, open []string) {
	var hidden []*policy.Rule
	for i := range r.Rules {
		rule := &r.Rules[i]
		switch {
		case rule.Effect != policy.Hidden, rule.Unreadable:
		case rule.Glob != "", rule.Masks():
			p.TrapReads = true
		case rule.Source != policy.FromDevices && insideOpenDir(rule.Path, open):
			// The command cannot make one that is absent. The user may, if it was
			// worth naming; the defaults are too many to slow every read for.
			if mayExist := !rule.Absent || rule.Source == policy.FromUser; mayExist {
				p.TrapReads = p.TrapReads || !r.MayRead(rule.Path)
			}
		default:
			hidden = append(hidden, rule)
		}
	}
	// Grants are by inode, so a listed directory's later files would be unreadable.
	for i := range r.Rules {
		rule := &r.Rules[i]
		wholeDir := !rule.Absent && !rule.File && rule.Glob == ""
		if rule.Effect != policy.Writable || wholeDir || slices.Contains(p.Devices, rule.Path) {
			continue
		}
		dir := rule.Path
		if rule.Glob == "" || rule.Absent {
			dir = rule.Existing
		}
		beneath := func(h *policy.Rule) bool { return h.Source != policy.FromDevices && policy.Within(h.Path, dir) }
		if slices.ContainsFunc(hidden, beneath) || dir == "/" || !r.MayRead(dir) {
			p.TrapReads = true
			if rule.Absent && r.MayRead(dir) {
				hidden = slices.DeleteFunc(hidden, beneath) // programs built there have to run
			} else if rule.Absent && r.Decide(policy.Request{Op: policy.Read, Path: dir}).Why.Cause == policy.ClosedHome {
				p.Read = append(p.Read, dir) // likewise
			}
		}
	}
	p.grantAround(r, hidden)
}

// insideOpenDir reports whether the directory that holds p has to be readable
// whole, as part of a writable one.
func insideOpenDir(p string, open []string) bool {
	return slices.ContainsFunc(open, func(dir string) bool {
		return dir != p && policy.Within(policy.Fold(p), policy.Fold(dir))
	})
}

// grantAround grants all that is readable by listing the hidden paths' ancestors.
func (p *Plan) grantAround(r *policy.Resolved, hidden []*policy.Rule) {
	closed := make(map[string]bool, len(hidden))
	for _, rule := range hidden {
		closed[rule.Path] = true
	}
	// Grants are named even where a listing covers them, since a directory above
	// may not be listable.
	named := []string{"/"}
	if r.MayRead(r.Workspace) {
		named = append(named, r.Workspace)
	}
	for i := range r.Rules {
		rule := &r.Rules[i]
		if rule.Effect.Denies() || slices.Contains(p.Devices, rule.Path) {
			continue
		}
		switch {
		case rule.Glob != "":
			p.TrapReads = p.TrapReads || slices.ContainsFunc(hidden, func(h *policy.Rule) bool {
				return policy.Within(policy.Fold(rule.Path), policy.Fold(h.Path))
			})
		case r.MayRead(rule.Path):
			closed[rule.Path] = false
			named = append(named, rule.Path)
		}
	}
	for _, rule := range hidden {
		for at := rule.Path; at != "/"; {
			dir, name := split(at)
			names, listed := p.Around[dir]
			if name = policy.Fold(name); !slices.Contains(names, name) {
				p.Around[dir] = append(names, name)
			}
			if at = dir; listed {
				break
			}
		}
	}
	// A rule hides its path in any case, so a directory's spellings share one list.
	skip := make(map[string][]string, len(p.Around))
	for dir, names := range p.Around {
		folded := policy.Fold(dir)
		skip[folded] = append(names, skip[folded]...)
	}
	p.skip, p.policy = skip, r
	for _, granted := range named {
		if skip[policy.Fold(granted)] != nil {
			p.Around[granted] = nil
		} else if !closed[granted] && !slices.Contains(p.Read, granted) {
			p.Read = append(p.Read, granted)
		}
	}
	for dir := range p.Around {
		if p.Around[dir] = skip[policy.Fold(dir)]; !r.MayRead(dir) {
			delete(p.Around, dir)
		}
	}
}

func split(p string) (dir, name string) {
	i := strings.LastIndexByte(p, '/')
	return p[:max(i, 1)], p[i+1:]
}

// Writes reports whether the floor lets the command open name for writing.
func (p *Plan) Writes(name string) bool {
	within := func(dir string) bool { return policy.Within(name, dir) }
	return slices.ContainsFunc(p.Write, within) || slices.ContainsFunc(p.Devices, within)
}

// Streams lists every descriptor that the command inherits.
func (p *Plan) Streams() []int { return append([]int{0, 1, 2}, p.Descriptors...) }

// SeesTruncation reports whether the kernel judges truncation as a write.
func (p *Plan) SeesTruncation() bool { return p.ABI >= ABITruncate }

// ScopesSignals reports whether the kernel keeps signals inside the sandbox.
func (p *Plan) ScopesSignals() bool { return p.ABI >= ABIScopes }

// ScopesOwners reports whether that is sure to hold for a file's signals too.
func (p *Plan) ScopesOwners() bool { return p.ABI >= ABIScopedOwners }
