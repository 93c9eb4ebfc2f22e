package approval

import (
	"errors"
	"fmt"
	"slices"
)

// SocketDir is the directory through which one user's programs show their questions to
// sbx pending, and get answers from sbx approve and sbx deny.
//
// Each program has a datagram socket there, which keeps sandboxed commands out
// twice. A call counts only if the caller has also made a file in the directory,
// which is protected. And on Linux no sandbox has a unix datagram socket,
// whatever its flags, so a command can neither call nor pose as a program.
type SocketDir string

// call is what a caller sends. Without an ID it asks for the open questions.
type call struct {
	Nonce  string `json:"nonce"`
	ID     string `json:"id,omitempty"`
	Answer Answer `json:"answer,omitzero"`
}

// reply holds the open questions, or the one that the call named.
type reply struct {
	Requests []Request `json:"requests"`
	// Earlier is the answer that stands, if the call's came too late.
	Earlier *Answer `json:"earlier,omitempty"`
}

func (m *Manager) reply(c call) reply {
	if c.ID == "" {
		return reply{Requests: m.Pending()}
	}
	err := m.Resolve(c.ID, c.Answer)
	switch r, answer, unknown := m.Lookup(c.ID); {
	case unknown != nil:
		return reply{}
	case errors.Is(err, ErrDecided):
		return reply{[]Request{r}, answer}
	default:
		return reply{Requests: []Request{r}}
	}
}

// Pending returns the open questions of every program at the dir, the one
// that expires first in front.
func (d SocketDir) Pending() ([]Request, error) {
	replies, err := d.callAll(call{})
	var all []Request
	for _, r := range replies {
		all = append(all, r.Requests...)
	}
	slices.SortStableFunc(all, func(a, b Request) int { return a.Expires.Compare(b.Expires) })
	return all, err
}

// Resolve answers a question of any program at the dir, and returns it.
func (d SocketDir) Resolve(id string, a Answer) (Request, error) {
	const maxID = 64
	unknown := fmt.Errorf("%w: %.40q: sbx pending lists the open ones", ErrUnknown, id)
	if id == "" || len(id) > maxID {
		return Request{}, unknown
	}
	replies, err := d.callAll(call{ID: id, Answer: a})
	if err != nil {
		return Request{}, err
	}
	for _, r := range replies {
		if r.Earlier != nil {
			return Request{}, fmt.Errorf("%w (%s): the first answer is final", ErrDecided, r.Earlier.By)
		} else if len(r.Requests) > 0 {
			return r.Requests[0], nil
		}
	}
	return Request{}, unknown
}
