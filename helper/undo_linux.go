//go:build amd64 || arm64

package helper

import (
	"errors"
	"fmt"

	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/helper/undo"
	"github.com/sbx/sbx/policy"
)

// newJournal returns nil if the run is not recorded here. Inside sbx, the outer
// broker makes the changes, and records them as part of its own run.
func newJournal(j Job, r *policy.Resolved, k kernel) (*journal.Recorder, error) {
	if j.Policy.WhyNoUndo() != "" || k.outer != nil {
		if j.Policy.Revert != "" {
			return nil, errors.New("cannot revert inside sbx, where the outer run records all changes: give --revert to that one")
		}
		return nil, nil
	}
	c := journal.NewConfig(j.Policy, j.Env, r.Workspace, j.id, j.Argv)
	if j.Policy.Revert != "" {
		if err := c.Store.Prepare(); err != nil {
			return nil, fmt.Errorf("cannot revert without the undo journal: %w: point XDG_STATE_HOME at a writable directory", err)
		}
	}
	c.Covers = r.Records
	return journal.NewRecorder(c), nil
}

// withEffects ends the journal of a run whose processes are gone, and reverts the run if that is due.
func (box *sandbox) withEffects(j Job, o protocol.Outcome) protocol.Outcome {
	if box.config.Journal == nil {
		return o
	}
	s := box.config.Journal.Close()
	o.Changes, o.MoreChanges = append([]journal.Change{}, s.Changes...), s.Unlisted
	o.NotKept, o.MoreNotKept = s.NotKept, s.Lost-len(s.NotKept)
	if s.Err != nil {
		o.UndoError = s.Err.Error() + ": make room, point XDG_STATE_HOME at a writable directory, or use --no-undo"
	}
	isDue := j.Policy.Revert == policy.RevertAlways || j.Policy.Revert == policy.RevertOnFailure && o.ExitCode != 0
	if !isDue || s.Counts == (journal.Counts{}) && s.Err == nil {
		return o
	}
	c := journal.NewConfig(j.Policy, j.Env, box.policy.Workspace, journal.NewID(), []string{"sbx", "run", "--revert"})
	result, err := undo.Undo(c, undo.Request{Run: j.id})
	if err == nil {
		err = result.Shortfall()
	}
	if o.Reverted = err == nil; !o.Reverted {
		o.UndoError = fmt.Sprintf("could not revert all changes: %v (see sbx undo --dry-run --run %s)", err, journal.ShortID(j.id))
	}
	return o
}
