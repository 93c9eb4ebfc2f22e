//go:build darwin || (linux && (amd64 || arm64))

package prompt

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/internal/supervise"
	"github.com/sbx/sbx/policy"
)

// Prompter puts denials to a person, and remembers the answers.
type Prompter struct {
	approvers *Approvers
	command   string
	overrides func() *Overrides
	answered  Answered

	mu sync.Mutex
	// answers are oldest first, and the first that covers an override decides.
	answers []*answer
	acts    []*act
	// interrupted is closed, and replaced, when the command is told to end.
	interrupted chan struct{}
}

// answer is a question that is open, or whose answer holds for the rest of the run.
type answer struct {
	Override
	approved bool
	// open is nil once it is answered.
	open chan struct{}
}

// NewPrompter asks about the denials of argv, which runs under s. overrides is
// called at the first. answered logs an answer, and reports whether the act may go ahead.
func (p *Approvers) NewPrompter(argv []string, s *supervise.Supervisor, overrides func() *Overrides, answered Answered) *Prompter {
	a := &Prompter{approvers: p, command: commandLine(argv), overrides: sync.OnceValue(overrides), answered: answered, interrupted: make(chan struct{})}
	s.OnInterrupt(a.interrupt)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause = func() func() bool { return pauseTree(s.Tree()) }
	return a
}

// Answered hears of the answer to a question about q, and of who or what gave it.
type Answered func(q policy.Request, approved bool, by string) bool

// interrupt lets go of every held call, since a signal's handler cannot run during one.
func (a *Prompter) interrupt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.interrupted)
	a.interrupted = make(chan struct{})
}

// Approves holds an act until its answer is known. ctx ends if the caller dies.
func (a *Prompter) Approves(ctx context.Context, q policy.Request, d policy.Decision) bool {
	if ctx.Err() != nil {
		return false
	}
	if q.Op == policy.Read && d.Why.Cause == policy.ClosedHome {
		return a.wasOpened(q.Path)
	}
	override, ok := a.overrides().For(q, d)
	if !ok {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.mu.Lock()
	defer a.mu.Unlock()
	go func(interrupted <-chan struct{}) {
		select {
		case <-interrupted:
			cancel()
		case <-ctx.Done():
		}
	}(a.interrupted)
	for ctx.Err() == nil {
		if slices.ContainsFunc(a.acts, func(begun *act) bool { return begun.takes(override) }) {
			return true
		}
		i := slices.IndexFunc(a.answers, func(r *answer) bool { return r.Covers(override) })
		if i < 0 {
			return a.ask(ctx, override)
		}
		open := a.answers[i].open
		if open == nil {
			return a.answers[i].approved
		}
		a.mu.Unlock()
		select {
		case <-open:
		case <-ctx.Done():
		}
		a.mu.Lock()
	}
	return false
}

// wasOpened reports a path that a person has let the command write, and so read back.
func (a *Prompter) wasOpened(p string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	byAct := func(begun *act) bool {
		return p == begun.first.Path || begun.made && policy.Within(p, begun.first.Path)
	}
	return slices.ContainsFunc(a.acts, byAct) || slices.ContainsFunc(a.answers, func(r *answer) bool {
		inScope := policy.Within(p, r.Scope) || r.shallow && path.Dir(p) == path.Dir(r.Scope) && path.Base(p)[0] != '.'
		return r.approved && r.Writes() && inScope
	})
}

// ask is called with the lock held, and lets go of it while the question is open.
func (a *Prompter) ask(ctx context.Context, override Override) bool {
	r := &answer{Override: override, open: make(chan struct{})}
	a.answers = append(a.answers, r)
	a.mu.Unlock()
	question := approval.Request{Tool: override.Verb(), Command: a.command, Target: override.Target(), Reason: override.Why}
	if override.Scope != question.Target {
		question.Scope = override.Scope
	}
	given := a.approvers.Ask(ctx, question)
	approved := a.answered(override.Request, given.Approved, given.By)
	a.mu.Lock()
	close(r.open)
	r.approved, r.open = approved, nil
	once := approved && !given.ForRun
	if once || given.By == approval.ByWithdrawal {
		a.answers = slices.DeleteFunc(a.answers, func(other *answer) bool { return other == r })
	}
	// An answer on a single file, as in the home directory, needs the later steps too.
	if approved && override.Writes() {
		a.acts = append(a.acts, begin(override))
	}
	return approved
}

// stepWithin is how soon one system call of an act follows another.
const stepWithin = 5 * time.Second

// act is what a person takes for one write, which is often several system calls.
type act struct {
	first Override
	// made is set if the act makes its file or directory, which is then the command's.
	made bool
	// leaving is set while the file is on its way to another name, and renamed once it is there.
	leaving, renamed bool
	last             time.Time
}

func begin(first Override) *act {
	_, err := os.Lstat(first.Path)
	return &act{first: first, made: os.IsNotExist(err), last: time.Now()}
}

// takes reports whether next is a later step of the act, and notes it if so.
func (a *act) takes(next Override) bool {
	first, soon := a.first, time.Since(a.last) < stepWithin
	arrives := next.Op == policy.Create || next.Op == policy.Move
	inNewDir := first.Op == policy.Mkdir && policy.Within(next.Path, first.Path)
	switch same := next.Path == first.Path; {
	case !next.Writes() || !first.SameGuard(next):
		return false
	case a.made && (same || inNewDir):
		a.leaving, a.last = same && next.Op == policy.Remove, time.Now()
	case soon && same && next.Op == policy.SetMetadata: // touch, cp -p
	case soon && same && arrives && first.Op == policy.Remove: // install, ln -sf
		a.first, a.made, a.renamed = next, true, true
	case soon && a.leaving && !a.renamed && next.Op == policy.Create && isTempFor(first, next):
		a.first, a.leaving, a.renamed = next, false, true
	default:
		return false
	}
	return true
}

// isTempFor reports whether a new file may take another's name: one beside it,
// that the question's scope showed, or that its own name holds, as x.lock does x.
func isTempFor(temp, final Override) bool {
	beside := path.Dir(temp.Path) == path.Dir(final.Path)
	return beside && (temp.Covers(final) || strings.Contains(path.Base(temp.Path), path.Base(final.Path)))
}
