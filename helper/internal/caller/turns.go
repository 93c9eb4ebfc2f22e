//go:build linux && (amd64 || arm64)

package caller

import "time"

// Each call holds a few of the broker's descriptors, and the broker has one limit for
// all of the command's threads. So under a low limit, calls wait their turn.

const (
	// perCall is more descriptors than any usual call holds.
	perCall  = 16
	minTurns = 2
	// maxTurnWait keeps calls that wait for each other, as on a lease, from doing so for good.
	maxTurnWait = 5 * time.Second
)

func newTurns(ceiling int) chan struct{} { return make(chan struct{}, max(ceiling/perCall, minTurns)) }

// TakeTurn waits until the call can count on its descriptors.
func (t *Thread) TakeTurn() {
	select {
	case t.Proc.turns <- struct{}{}:
		t.hasTurn = true
		return
	default:
	}
	t.closePidfd()
	select {
	case t.Proc.turns <- struct{}{}:
		t.hasTurn = true
	case <-time.After(maxTurnWait):
	}
}

// EndTurn lets the next call go on. It comes at the end of a call, or before a long wait.
func (t *Thread) EndTurn() {
	if t.hasTurn {
		t.hasTurn = false
		<-t.Proc.turns
	}
}
