// Package prompt puts commands and denials to a person, and says how far an answer reaches.
package prompt

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/internal/audit"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/pattern"
	"github.com/sbx/sbx/policy/shelltext"
)

// Approvers are those who can answer a run's questions: a host program's, or else
// the user, at this terminal or another.
type Approvers struct {
	*approval.Manager
	// stderr is sbx's own stderr.
	stderr *os.File
	// pause stops the command while the terminal is sbx's. It is nil before the start.
	pause pauser

	// mu is held by the question that has the terminal, and by Close.
	mu          sync.Mutex
	publish     sync.Once
	stop        func()
	unpublished error
}

// pauser stops the command. resume reports whether it has stayed stopped.
type pauser func() (resume func() (still bool))

// NewApprovers asks the host program at the other end of channel. If that is
// nil it asks the user, on stderr. The caller calls Close.
func NewApprovers(channel, stderr *os.File, timeout time.Duration) *Approvers {
	p := &Approvers{Manager: new(approval.Manager), stderr: stderr}
	if channel != nil {
		p.Manager = approval.Relay(channel)
	} else {
		p.Notify = p.announce
	}
	p.Timeout = timeout
	return p
}

// ApproveCommand applies ask_command to the command that is about to start.
func (p *Approvers) ApproveCommand(patterns, argv []string, log *audit.Log) error {
	matched, matches := pattern.MatchCommandLine(patterns, argv)
	if !matches {
		return nil
	}
	q, why := policy.Execution(argv[0], argv[1:]), policy.ByAskCommand.With(matched)
	answer := p.Ask(context.Background(), approval.Request{Tool: q.Verb(), Command: commandLine(argv), Reason: why.String()})
	if err := log.Approval(q, answer.Approved, answer.By); err != nil || answer.Approved {
		return err
	}
	return fmt.Errorf("denied run %s: %s, and it was not approved (%s): run it again and approve it", argv[0], why, answer.By)
}

func commandLine(argv []string) string { return shelltext.Line(argv, shelltext.QuoteVisibly) }

// announce tells the user of a question. The command can print the like, and
// over it, so the notice leaves out the id: that comes with the true text.
func (p *Approvers) announce(open context.Context, r approval.Request) {
	p.publish.Do(func() { p.stop, p.unpublished = p.Publish(approval.SocketDir(hostenv.Env(os.Environ()).ApprovalDir())) })
	how := "to answer from another terminal, see sbx pending, then run sbx approve ID or sbx deny ID"
	if p.unpublished != nil {
		how = "sbx pending cannot show it: " + p.unpublished.Error()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if open.Err() != nil {
		return
	}
	protocol.Say(p.stderr, "waiting for approval to "+r.String())
	protocol.Say(p.stderr, how)
	if answer, ok := p.askAtTerminal(open, r); ok {
		_ = p.Resolve(r.ID, answer) // another may have come first
	}
}

// Close withdraws what is open, and waits until the terminal is as it was.
func (p *Approvers) Close() {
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
