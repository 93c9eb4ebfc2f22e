//go:build linux && (amd64 || arm64)

package broker

import (
	"context"

	"github.com/sbx/sbx/policy"
)

// tellNotes reports the call's notes to every sbx that the caller is under, once no lock is held.
func (h *fileHandler) tellNotes() {
	for _, q := range h.notes {
		for _, s := range h.judge.layer.sandboxes {
			s.tell(q)
		}
	}
	h.notes = nil
}

// tell reports q if it is denied. Nobody is asked, since no answer would change the result.
func (s *sandbox) tell(q policy.Request) {
	over, end := context.WithCancel(context.Background())
	end()
	if d := s.policy.Decide(q); !d.Allowed {
		s.monitor.Denied(over, q, d)
	}
}
