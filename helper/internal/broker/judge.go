//go:build linux && (amd64 || arm64)

package broker

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/policy"
)

// judge asks the policies that the caller is under: this run's, and that of each
// inner sbx. All must allow an act.
type judge struct {
	caller *caller.Thread
	layers *layers
	// layer is the caller's.
	layer *layer
	// approved are the denials that a person has overruled for this call.
	approved []approval
}

// begin starts on a new call. It reports false if the caller's sandbox has ended.
func (j *judge) begin() bool {
	j.layer, j.approved = j.layers.of(int(j.caller.TID)), nil
	return j.layer != nil
}

// denial is the policy's no.
type denial struct {
	request  policy.Request
	decision policy.Decision
	errno    unix.Errno
	by       *sandbox
}

func (d *denial) Error() string { return d.decision.Why.String() }

func isDenial(err error) bool {
	_, denied := errors.AsType[*denial](err)
	return denied
}

type approval struct {
	request policy.Request
	by      *sandbox
}

// may asks the policy. It comes after all that is read by thread id and before
// any act, so it is also where the caller is checked to be the same one still.
func (j *judge) may(q policy.Request) error { return j.mayOwning(q, nil) }

// mayOwning is may for a target that belongs to some of the caller's sandboxes.
func (j *judge) mayOwning(q policy.Request, owns func(*sandbox) bool) error {
	if d, by := j.ask(q, owns, true); by != nil {
		return &denial{q, d, unix.EACCES, by}
	}
	return j.caller.StillWaiting()
}

// mayChange judges a change to the name at q.Path.
func (j *judge) mayChange(q policy.Request) error { return j.may(q) }

// decide is may without consequences: nothing is reported, and the caller is not checked.
func (j *judge) decide(q policy.Request) policy.Decision {
	d, _ := j.ask(q, nil, false)
	return d
}

// ask returns the innermost denial and whose it is, or else the outermost decision.
// With acts, the act follows if it is allowed.
func (j *judge) ask(q policy.Request, owns func(*sandbox) bool, acts bool) (d policy.Decision, by *sandbox) {
	for _, s := range slices.Backward(j.layer.sandboxes) {
		asked := q
		asked.Own = q.Own || (owns != nil && owns(s))
		if d = s.decide(asked, acts); !d.Allowed && !slices.Contains(j.approved, approval{q, s}) {
			return d, s
		}
	}
	d.Allowed = true
	return d, nil
}

// appeal reports a denial to the monitors, and returns whether a person has overruled it.
func (j *judge) appeal(d *denial) bool {
	ctx := context.Background()
	if d.by.policy.Policy.Ask {
		var stop func()
		ctx, stop = j.caller.WhileWaiting()
		defer stop()
		if d.errno == unix.EXDEV {
			stop() // tools fall back to a copy, so it is noted and not asked
		}
	}
	if j.reportsTo(d.by) && d.by.monitor.Denied(ctx, d.request, d.decision) {
		return true
	}
	// No flag of an inner sbx would help, but its user should know.
	why := d.decision.Why
	why.Outer = true
	for _, inner := range j.layer.sandboxes[slices.Index(j.layer.sandboxes, d.by)+1:] {
		if j.reportsTo(inner) {
			inner.monitor.Denied(ctx, d.request, policy.Decision{Why: why})
		}
	}
	return false
}

// reportsTo reports whether a sandbox's monitor can be told of this call. An inner sbx
// has judged and logged its first program itself.
func (j *judge) reportsTo(s *sandbox) bool {
	return s.inner == nil || j.caller.Args[5] != s.inner.token || j.caller.Nr != unix.SYS_EXECVE
}

// inside reports whether a process or thread is in the caller's innermost sandbox.
func (j *judge) inside(pid int) bool {
	switch {
	case pid == int(j.caller.TID):
		return true
	case !j.layers.tree.Contains(pid):
		return false
	}
	return !j.layer.nested() || j.layers.of(pid).in(j.layer.innermost())
}
