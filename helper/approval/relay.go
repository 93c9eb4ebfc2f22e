package approval

import (
	"context"
	"encoding/json"
	"io"
	"sync"
)

// message is one line between a helper and its host. The helper sends a
// Request, or an ID alone to withdraw one. The host sends an Answer.
type message struct {
	ID      string   `json:"id"`
	Request *Request `json:"request,omitempty"`
	Answer  Answer   `json:"answer,omitzero"`
}

// sender returns a function that writes whole messages from any goroutine. A
// stream that breaks is noticed by its reader.
func sender(w io.Writer) func(message) {
	var mu sync.Mutex
	return func(m message) {
		mu.Lock()
		defer mu.Unlock()
		_ = json.NewEncoder(w).Encode(m)
	}
}

// Serve makes the questions that a helper sends over conn the manager's own,
// under the given session. When conn ends, it withdraws those still open and
// returns. A question expires by the helper's policy or the manager's Timeout,
// whichever is shorter.
func (m *Manager) Serve(conn io.ReadWriter, session string) {
	var waiting sync.WaitGroup
	var withdraw sync.Map // of context.CancelFunc, by the helper's id
	defer waiting.Wait()
	all, end := context.WithCancel(context.Background())
	defer end()
	send := sender(conn)
	for in := json.NewDecoder(conn); ; {
		var got message
		if in.Decode(&got) != nil {
			return
		}
		if got.Request == nil {
			if cancel, ok := withdraw.Load(got.ID); ok {
				cancel.(context.CancelFunc)()
			}
			continue
		}
		r := *got.Request
		if r.Session = session; m.Timeout != 0 && r.Expires.After(m.expiry()) {
			r.Expires = m.expiry()
		}
		ctx, cancel := context.WithCancel(all)
		withdraw.Store(got.ID, cancel)
		waiting.Go(func() {
			defer cancel()
			defer withdraw.Delete(got.ID)
			send(message{ID: got.ID, Answer: m.Ask(ctx, r)})
		})
	}
}

// Relay returns a manager whose questions are answered by the one that serves
// the other end of conn. Once conn has ended, every question is denied.
func Relay(conn io.ReadWriter) *Manager {
	m, send, gone := new(Manager), sender(conn), make(chan struct{})
	m.Notify = func(open context.Context, r Request) {
		send(message{ID: r.ID, Request: &r})
		select {
		case <-open.Done():
			send(message{ID: r.ID})
		case <-gone:
			_ = m.Resolve(r.ID, Answer{By: "the host is gone"}) // unless it had answered
		}
	}
	go func() {
		defer close(gone)
		for in := json.NewDecoder(conn); ; {
			var got message
			if in.Decode(&got) != nil {
				return
			}
			_ = m.Resolve(got.ID, got.Answer) // it may have been withdrawn
		}
	}()
	return m
}
