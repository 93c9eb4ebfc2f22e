package explain

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
)

// Advisor finds the flags for denials. It tries each on the policy before it names it.
type Advisor struct {
	Policy *policy.Resolved
	// Resolve binds another policy to the same machine and workspace.
	Resolve func(policy.Policy) (*policy.Resolved, error)
	// Homes are real paths. No hint opens a whole one.
	Homes   []string
	Command Command
	// Home is what ~ stands for.
	Home string
	// Status is the command's.
	Status int
	// ForPerson keeps the denials that did no harm, and the hints that are not safe to follow unread.
	ForPerson bool

	// complained has the paths that the command's error messages name.
	complained map[string]bool
	wide       *policy.Resolved
	trials     trials
}

// writable is the policy with a writable workspace, if it can have one.
func (a *Advisor) writable() *policy.Resolved {
	if a.wide != nil {
		return a.wide
	}
	a.wide = a.Policy
	if p := a.Policy.Policy; p.Name() == policy.ReadOnly {
		p.Mode = policy.WorkspaceWrite
		if r, err := a.Resolve(p); err == nil {
			a.wide = r
		}
	}
	return a.wide
}

// Explain groups the denials and puts the likeliest cause of a failure first.
// It adds those that can be inferred, since the kernel denies reads by itself, and
// after a success it leaves out those that programs do well without. It also says how many denials the log has forgotten.
func (a *Advisor) Explain(l *Log) (denials []protocol.Denial, forgotten int) {
	events, forgotten := l.latestFirst()
	var groups []*group
	for _, e := range append(events, a.inferred(events, l.complaintsSoFar())...) {
		if g := a.groupOf(e); g.rank > rankDoubtful || a.complained[e.Path] || a.Status != 0 || a.ForPerson {
			groups = append(groups, g)
		}
	}
	groups = a.merge(groups)
	slices.SortStableFunc(groups, func(x, y *group) int { return cmp.Or(y.rank-x.rank, y.latest-x.latest) })
	for i, g := range groups {
		denials = append(denials, a.word(g, i < MaxListed))
	}
	return denials, forgotten
}

// Advise explains one denial.
func (a *Advisor) Advise(q policy.Request, d policy.Decision) protocol.Denial {
	return a.word(a.groupOf(event{Request: q, Decision: d}), true)
}

// How likely a denial is to be the cause of a failure.
const (
	rankDoubtful = iota
	rankPlain
	// rankGuessed is a denial that was inferred and not seen.
	rankGuessed
	rankNamed
)

func (a *Advisor) groupOf(e event) *group {
	g := &group{first: e, latest: e.order, count: 1, rank: rankPlain}
	switch {
	case e.order == 0:
		g.rank = rankGuessed
	case a.Command.names(e.Request):
		g.rank = rankNamed
	case isDoubtful(e) && (e.Op != policy.Read || !a.complained[e.Path]):
		g.rank = rankDoubtful
	}
	if e.Flag == policy.FlagPolicy {
		// What is left to allow once the policy is workspace-write.
		g.base, e.Decision = hintOf(e.Decision), a.writable().Decide(e.Request)
		if e.Flag == policy.FlagPolicy || !e.Allowed && e.Flag == "" {
			g.base, e.Flag = nil, ""
		}
		g.guard = e.guard()
	}
	g.guard = cmp.Or(g.guard, e.guard())
	g.hint = hintOf(e.Decision)
	switch worktree, root := a.forWorktree(e), a.forRoot(e); {
	case e.Writes() && systemDenies(e.Request):
		g.base, g.hint, g.systemDenies = nil, nil, true
	case root != nil:
		g.hint = root
	case worktree != nil:
		g.hint = worktree
	case e.Flag == policy.FlagWrite && e.Value == e.Path:
		g.hint = a.forWrite(e)
	}
	opensTooMuch := slices.ContainsFunc(g.hint, func(g grant) bool { return g.takesGlob() && a.tooWide(g.value) })
	if hintWasDropped := e.Flag != "" && g.hint == nil; opensTooMuch || hintWasDropped {
		g.base, g.hint = nil, nil
	}
	return g
}

func (a *Advisor) word(g *group, check bool) protocol.Denial {
	d, h := g.first.denial(), slices.Concat(g.base, g.hint)
	if g.systemDenies {
		d.Reason += ", and the file system denies it too"
	}
	if check && g.first.Path != "" && !NamesWorkspace(h.words()) {
		h = a.complete(h, g.first.Request)
	}
	if len(h) > 0 && !a.ForPerson && a.isUnsafe(g, h) {
		h, d.Remedy = nil, outsideOnly
	}
	d.More, d.Guarded, d.Allow = g.count-1, g.guard != "" || slices.Contains(h, grant{flag: policy.FlagAllowGit}), h.words()
	if dir, name := path.Split(d.Target); name == "#" && d.Action == "write" {
		d.Target = path.Clean(dir) // a file that has no name yet
	}
	return d
}

// complete adds to h until it allows q, and returns nil if it cannot: one flag
// can uncover a further rule, and the policy may refuse another.
func (a *Advisor) complete(h hint, q policy.Request) hint {
	const mostRounds = 3
	for round := 0; len(h) > 0 && round < mostRounds; round++ {
		r, err := a.try(h)
		if errors.Is(err, errUntried) {
			return h
		} else if err != nil {
			return nil
		}
		d := r.Decide(q)
		if d.Allowed || d.Why.Cause == policy.GitIndex { // git can replace an index
			return h
		} else if d.Flag == "" || strings.HasPrefix(d.Value, "/") && a.tooWide(d.Value) {
			return nil
		}
		h = append(h, hintOf(d)...)
	}
	return nil
}
