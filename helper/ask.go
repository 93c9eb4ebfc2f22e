package helper

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/internal/report"
	"github.com/sbx/sbx/policy"
)

// people are those who can answer a run's questions: a host program's, or else
// the user, at this terminal or another.
type people struct {
	*approval.Manager
	// voice is sbx's own stderr.
	voice *os.File
	// pause stops the command while the terminal is sbx's. It is nil before the start.
	pause pauser

	// mu is held by the question that has the terminal, and by close.
	mu       sync.Mutex
	publish  sync.Once
	stop     func()
	deskless error
}

// pauser stops the command. resume reports whether it has stayed stopped.
type pauser func() (resume func() (still bool))

func newPeople(voice *os.File) *people { return &people{Manager: new(approval.Manager), voice: voice} }

func (j *job) asks() bool { return j.askFD != "" || j.policy.Ask || len(j.policy.AskCommands) > 0 }

// asking calls run with people to ask, once they have approved the command.
func (j *job) asking(run func() Outcome) Outcome {
	if !j.asks() {
		return run()
	}
	if j.people == nil {
		j.people = newPeople(os.Stderr)
	}
	if j.askFD == "" {
		j.people.Notify = j.people.announce
	} else if host, err := openChannel(j.askFD); err != nil {
		return refused(fmt.Errorf("%s %.40q: name an inherited socket above 2", flagAsk, j.askFD))
	} else {
		j.people.Manager = approval.Relay(host)
	}
	// The floor cannot read a file that is approved later, beside a hidden path.
	j.policy.ReportReads = j.policy.ReportReads || j.policy.Ask && j.policy.Confines()
	j.people.Timeout = j.policy.AskTimeout
	defer j.people.close()
	if err := j.askToRun(); err != nil {
		return refused(err)
	}
	return run()
}

// askToRun applies ask_command.
func (j *job) askToRun() error {
	pattern, matches := policy.MatchCommandLine(j.policy.AskCommands, j.argv)
	if !matches {
		return nil
	}
	q := j.execution(j.argv[0])
	why := "ask_command has " + pattern
	answer := j.people.Ask(context.Background(), approval.Request{Tool: q.Verb(), Command: j.commandLine(), Reason: why})
	if err := j.log.Approval(q, answer.Approved, answer.By); err != nil || answer.Approved {
		return err
	}
	return fmt.Errorf("denied run %s: %s, and it was not approved (%s): run it again and approve it", j.argv[0], why, answer.By)
}

func (j *job) commandLine() string {
	words := make([]string, len(j.argv))
	for i, word := range j.argv {
		words[i] = report.Quote(word)
	}
	return strings.Join(words, " ")
}

// announce tells the user of a question. The command can print the like, and
// over it, so the notice leaves out the id: that comes with the true text.
func (p *people) announce(open context.Context, r approval.Request) {
	p.publish.Do(func() { p.stop, p.deskless = p.Publish(approval.Desk(policy.ApprovalDesk(os.Environ()))) })
	how := "to answer from another terminal, see sbx pending, then run sbx approve ID or sbx deny ID"
	if p.deskless != nil {
		how = "sbx pending cannot show it: " + p.deskless.Error()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if open.Err() != nil {
		return
	}
	Say(p.voice, "waiting for approval to "+r.String())
	Say(p.voice, how)
	if answer, ok := p.askAtTerminal(open, r); ok {
		_ = p.Resolve(r.ID, answer) // another may have come first
	}
}

// close withdraws what is open, and waits until the terminal is as it was.
func (p *people) close() {
	for held := false; !held; {
		for _, r := range p.Pending() {
			_ = p.Resolve(r.ID, approval.Answer{By: approval.ByWithdrawal}) // unless it has just been answered
		}
		if held = p.mu.TryLock(); !held {
			time.Sleep(time.Millisecond) // the proxy can still raise one
		}
	}
	if p.publish.Do(func() {}); p.stop != nil {
		p.stop()
	}
}
