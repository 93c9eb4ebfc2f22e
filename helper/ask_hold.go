//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/internal/report"
	"github.com/sbx/sbx/policy"
)

// asker puts denials to a person, and remembers the answers.
type asker struct {
	people  *people
	command string
	appeals func() *policy.Appeals
	// answered logs an answer, and reports whether the act may go ahead.
	answered func(q policy.Request, approved bool, by string) bool

	mu sync.Mutex
	// rulings are oldest first, and the first that covers an appeal decides.
	rulings []*ruling
	acts    []*act
	// interrupted is closed, and replaced, when the command is told to end.
	interrupted chan struct{}
}

// ruling is a question that is open, or whose answer holds for the rest of the run.
type ruling struct {
	policy.Appeal
	approved bool
	// open is nil once it is answered.
	open chan struct{}
}

// holdDenials has the monitor ask before it denies, if the policy says so.
func (j *job) holdDenials(m *monitor, s *supervisor) {
	if !j.policy.Ask {
		return
	}
	m.asker = &asker{people: j.people, command: j.commandLine(), answered: m.answered, interrupted: make(chan struct{})}
	m.asker.appeals = sync.OnceValue(func() *policy.Appeals {
		self, _ := os.Executable() // the policy was resolved with it
		return m.policy.Appeals(self)
	})
	s.interrupted = m.asker.interrupt
	j.people.mu.Lock()
	defer j.people.mu.Unlock()
	j.people.pause = func() func() bool { return pauseTree(s.tree) }
}

// interrupt lets go of every held call, since a signal's handler cannot run during one.
func (a *asker) interrupt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.interrupted)
	a.interrupted = make(chan struct{})
}

// approves holds an act until its answer is known. ctx ends if the caller dies.
func (a *asker) approves(ctx context.Context, q policy.Request, d policy.Decision) bool {
	if ctx.Err() != nil || report.IsProbe(q) {
		return false
	}
	appeal, ok := a.appeals().For(q, d)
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
		if slices.ContainsFunc(a.acts, func(begun *act) bool { return begun.takes(appeal) }) {
			return true
		}
		i := slices.IndexFunc(a.rulings, func(r *ruling) bool { return r.Covers(appeal) })
		if i < 0 {
			return a.ask(ctx, appeal)
		}
		open := a.rulings[i].open
		if open == nil {
			return a.rulings[i].approved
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

// ask is called with the lock held, and lets go of it while the question is open.
func (a *asker) ask(ctx context.Context, appeal policy.Appeal) bool {
	r := &ruling{Appeal: appeal, open: make(chan struct{})}
	a.rulings = append(a.rulings, r)
	a.mu.Unlock()
	question := approval.Request{Tool: appeal.Verb(), Command: a.command, Target: appeal.Target(), Reason: appeal.Why}
	if appeal.Scope != question.Target {
		question.Scope = appeal.Scope
	}
	answer := a.people.Ask(ctx, question)
	approved := a.answered(appeal.Request, answer.Approved, answer.By)
	a.mu.Lock()
	close(r.open)
	r.approved, r.open = approved, nil
	once := approved && !answer.ForRun
	if once || answer.By == approval.ByWithdrawal {
		a.rulings = slices.DeleteFunc(a.rulings, func(other *ruling) bool { return other == r })
	}
	// A ruling on a single file, as in the home folder, needs the later steps too.
	if approved && appeal.Verb() == "write" {
		a.acts = append(a.acts, begin(appeal))
	}
	return approved
}

// stepWithin is how soon one system call of an act follows another.
const stepWithin = 5 * time.Second

// act is what a person takes for one write, which is often several system calls.
type act struct {
	first policy.Appeal
	// made is set if the act makes its file or folder, which is then the command's.
	made bool
	// leaving is set while the file is on its way to another name, and renamed once it is there.
	leaving, renamed bool
	last             time.Time
}

func begin(first policy.Appeal) *act {
	_, err := os.Lstat(first.Path)
	return &act{first: first, made: os.IsNotExist(err), last: time.Now()}
}

// takes reports whether next is a later step of the act, and notes it if so.
func (a *act) takes(next policy.Appeal) bool {
	first, soon := a.first, time.Since(a.last) < stepWithin
	arrives := next.Op == policy.Create || next.Op == policy.Move
	switch same := next.Path == first.Path; {
	case next.Verb() != "write" || !first.SameGuard(next):
		return false
	case a.made && (same || first.Op == policy.Mkdir && policy.Within(next.Path, first.Path)):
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
func isTempFor(temp, final policy.Appeal) bool {
	return path.Dir(temp.Path) == path.Dir(final.Path) && (temp.Covers(final) || strings.Contains(path.Base(temp.Path), path.Base(final.Path)))
}
