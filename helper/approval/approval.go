// Package approval keeps questions open until a person answers them.
//
// A [Manager] holds the questions of one program. People reach it through its
// notifier, or, after [Manager.Publish], with sbx pending, approve and deny.
// Whatever is not approved in time is denied.
package approval

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/policy/shelltext"
)

// DefaultTimeout is how long a question stays open unless the Manager says otherwise.
const DefaultTimeout = 5 * time.Minute

const (
	maxPending = 4096
	// maxDecided is how many answers are kept for Wait and Lookup: the latest.
	maxDecided = 16384
)

// Errors of a Manager, for errors.Is.
var (
	ErrUnknown = errors.New("no such question")
	ErrDecided = errors.New("the question has been answered")
)

// The By of an answer that no person gave.
const (
	ByTimeout = "timeout"
	// ByWithdrawal means that whoever asked has stopped waiting.
	ByWithdrawal = "withdrawn"
)

// Request is one question. Its texts may be a sandboxed command's choice: show
// them with String, or escape them.
type Request struct {
	// ID is set by Create, and cannot be guessed.
	ID string `json:"id"`
	// Tool is what asks. A helper says run, write or connect.
	Tool string `json:"tool"`
	// Command is the command that is about to start, or is being held.
	Command string `json:"command"`
	Session string `json:"session,omitempty"`
	// Target is the path or address of a held act, and Reason why it is held.
	Target string `json:"target,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Scope is what an approval for the rest of the run opens, if more than Target.
	Scope string `json:"scope,omitempty"`
	// Expires is set by Create, unless it is set already.
	Expires time.Time `json:"expires"`
}

// String words the question, without its id, as one line that is safe for a terminal.
func (r Request) String() string {
	line := r.Tool + " " + r.Command
	if r.Target != "" {
		line = r.Tool + " " + shelltext.QuoteVisibly(r.Target)
	}
	if r.Reason != "" {
		line += ": " + r.Reason
	}
	if r.Scope != "" {
		line += "; opens: " + shelltext.QuoteVisibly(r.Scope)
	}
	if r.Session != "" {
		line += "; session: " + shelltext.QuoteVisibly(r.Session)
	}
	if r.Target != "" {
		line += "; command: " + r.Command
	}
	return shelltext.Printable(line)
}

// Answer decides a question. The zero value denies.
type Answer struct {
	Approved bool `json:"approved"`
	// ForRun extends an approval to the question's Scope, until the command ends.
	ForRun bool `json:"for_run,omitempty"`
	// By says who answered.
	By string `json:"by"`
}

// Manager holds questions. The zero value is ready, and it is safe for
// concurrent use once its fields are set.
type Manager struct {
	// Timeout is how long a question stays open. Zero means DefaultTimeout.
	Timeout time.Duration
	// Notify hears of each new question, on a goroutine of its own. ctx ends
	// when the question is decided. It may block, and may call Resolve.
	Notify func(ctx context.Context, r Request)

	mu        sync.Mutex
	questions map[string]*question
	decided   []string
	count     uint64
}

type question struct {
	Request
	number uint64
	answer *Answer
	timer  *time.Timer
	open   context.Context
	close  context.CancelFunc
}

// Create opens a question, and returns it with its id and expiry.
func (m *Manager) Create(r Request) (Request, error) {
	r.ID = strings.ToLower(rand.Text())
	if r.Expires.IsZero() {
		r.Expires = m.expiry()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.questions)-len(m.decided) >= maxPending {
		return Request{}, fmt.Errorf("%d questions are open: answer some first", maxPending)
	}
	if m.questions == nil {
		m.questions = map[string]*question{}
	}
	m.count++
	q := &question{Request: r, number: m.count}
	q.open, q.close = context.WithCancel(context.Background())
	q.timer = time.AfterFunc(time.Until(r.Expires), func() { m.settle(q, Answer{By: ByTimeout}) })
	m.questions[r.ID] = q
	if m.Notify != nil {
		go m.Notify(q.open, r)
	}
	return r, nil
}

func (m *Manager) expiry() time.Time { return time.Now().Add(cmp.Or(m.Timeout, DefaultTimeout)) }

// settle returns the answer that stands, and whether that is a.
func (m *Manager) settle(q *question, a Answer) (_ Answer, taken bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q.answer != nil {
		return *q.answer, false
	}
	// The timer can be late, in a process that was stopped.
	if taken = time.Now().Before(q.Expires); !taken {
		a = Answer{By: ByTimeout}
	}
	a.ForRun = a.ForRun && a.Approved
	q.answer = &a
	q.timer.Stop()
	q.close()
	if m.decided = append(m.decided, q.ID); len(m.decided) > maxDecided {
		delete(m.questions, m.decided[0])
		m.decided = m.decided[1:]
	}
	return a, taken
}

func (m *Manager) find(id string) (*question, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q := m.questions[id]; q != nil {
		return q, nil
	}
	return nil, fmt.Errorf("%w: %.40q", ErrUnknown, id)
}

// Resolve answers a question. The first answer is final.
func (m *Manager) Resolve(id string, a Answer) error {
	q, err := m.find(id)
	if err != nil {
		return err
	}
	if first, taken := m.settle(q, a); !taken {
		return fmt.Errorf("%w (%s)", ErrDecided, first.By)
	}
	return nil
}

// Wait returns a question's answer, even one that came earlier. A timeout is a
// denial and no error. If ctx ends first, the question stays open.
func (m *Manager) Wait(ctx context.Context, id string) (Answer, error) {
	q, err := m.find(id)
	if err != nil {
		return Answer{}, err
	}
	select {
	case <-q.open.Done():
	case <-ctx.Done():
	}
	if q.open.Err() == nil {
		return Answer{}, ctx.Err()
	}
	return *q.answer, nil
}

// Ask is Create and Wait. If ctx ends first, the question is withdrawn.
func (m *Manager) Ask(ctx context.Context, r Request) Answer {
	r, err := m.Create(r)
	if err != nil {
		return Answer{By: err.Error()}
	}
	a, err := m.Wait(ctx, r.ID)
	if err != nil {
		a = Answer{By: ByWithdrawal}
		_ = m.Resolve(r.ID, a) // an answer at this moment comes too late
	}
	return a
}

// Lookup returns a question, and its answer, which is nil while it is open.
func (m *Manager) Lookup(id string) (Request, *Answer, error) {
	q, err := m.find(id)
	switch {
	case err != nil:
		return Request{}, nil, err
	case q.open.Err() == nil:
		return q.Request, nil, nil
	}
	return q.Request, new(*q.answer), nil
}

// Pending returns the open questions, oldest first.
func (m *Manager) Pending() []Request {
	var open []*question
	m.mu.Lock()
	for _, q := range m.questions {
		if q.answer == nil {
			open = append(open, q)
		}
	}
	m.mu.Unlock()
	slices.SortFunc(open, func(a, b *question) int { return cmp.Compare(a.number, b.number) })
	requests := make([]Request, len(open))
	for i, q := range open {
		requests[i] = q.Request
	}
	return requests
}
