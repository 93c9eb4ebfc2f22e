//go:build linux && (amd64 || arm64)

package undo

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sbx/sbx/helper/journal"
)

// Request is an undo to carry out.
type Request struct {
	Selection
	// Force goes on where paths have changed since the runs. What is replaced is kept all the same.
	Force bool
	// DryRun changes nothing.
	DryRun bool
}

// Result is what an undo did or, in a dry run, would do.
type Result struct {
	// Runs are those that it takes back, oldest first.
	Runs []Run
	// Deltas are their changes that it takes back.
	Deltas []journal.Delta
	// Conflicts are the paths that have changed since. Unless it is forced, one is enough to stop it.
	Conflicts []journal.Loss
	// NotRestored are the paths that the journal cannot bring back. Gaps is as in
	// journal.Span, and also names the files that come back with later writes.
	NotRestored []journal.Loss
	Gaps        []string
	// Applied is set if it went ahead. Own is then what it changed, as a run.
	Applied bool
	Own     journal.Summary
}

// Undo takes runs back, and records that under c, of which it sets Covers,
// Undoes, Paths, Spare and Pinned. An error with Result.Applied leaves the undo
// half done, and a Request with an empty Selection then finishes it.
func Undo(c journal.Config, req Request) (Result, error) {
	unlock, err := c.Store.Lock()
	if err != nil {
		return Result{}, fmt.Errorf("lock the undo journal: %w: try again when that has ended", err)
	}
	defer unlock()
	history, err := History(c.Store)
	if err != nil {
		return Result{}, err
	}
	runs, err := req.toUndo(history)
	if err != nil {
		return Result{}, err
	}
	for _, run := range runs {
		release, err := run.Hold()
		if err != nil {
			return Result{}, fmt.Errorf("run %s is being evicted: %w", journal.ShortID(run.ID), err)
		}
		defer release()
		c.Undoes = append(c.Undoes, run.ID)
	}
	span, err := load(runs)
	if err != nil {
		return Result{}, err
	}
	deltas, err := req.narrow(span, c.Store.Workspace)
	if err != nil {
		return Result{}, err
	}
	p := newPlan(deltas, span.Moves, c.Store.Workspace)
	p.checkOverlaps(runs, history)
	p.checkProtected(runs[0].Start, protects(c))
	result := Result{Runs: runs, Conflicts: sorted(p.conflicts), NotRestored: sorted(p.lost), Gaps: span.Gaps}
	for _, s := range p.steps {
		result.Deltas = append(result.Deltas, s.Delta)
		if s.hasLateWrites && s.makes {
			result.Gaps = append(result.Gaps, fmt.Sprintf("%q was written to after it was removed, and comes back with those writes",
				journal.Relative(s.Old.Path, c.Store.Workspace)))
		}
	}
	if result.Applied = !req.DryRun && (req.Force || len(p.conflicts) == 0); !result.Applied {
		return result, nil
	}
	c.Paths, c.Covers = req.Paths, func(string) bool { return true }
	c.Pinned = len(p.conflicts) > 0
	// What an undo has made is not a command's output, but the user's own files.
	if !slices.ContainsFunc(runs, Run.IsUndo) {
		c.Spare = p.spare()
	}
	t := tree{recorder: journal.NewRecorder(c), id: c.ID}
	defer t.cursor.Reset()
	err = p.apply(&t)
	result.Own = t.recorder.CloseAfter(err)
	return result, cmp.Or(err, result.Own.Err)
}
