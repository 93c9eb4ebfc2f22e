package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

// maxRuns bounds the runs that a session remembers, and so can undo.
const maxRuns = 1000

// Run is a call of the session's that changed files.
type Run struct {
	// Command is the text of an Exec, or says which file was written or that it was an undo.
	Command string `json:"command"`
	transform.Effects
	// Undone is set if it has been undone, by anyone.
	Undone bool `json:"undone"`
}

// UndoOptions say what to take back.
type UndoOptions struct {
	// Run is the id of one of the session's runs. Empty means its latest that is not undone.
	Run string
	// Paths limit the undo to these, and all beneath them. Relative ones are taken from the workspace.
	Paths []string
	// Force goes on where paths have changed since. What it replaces is kept all the same.
	Force bool
	// DryRun changes nothing.
	DryRun bool
}

// UndoResult is what an undo did or, in a dry run, would do.
type UndoResult struct {
	// Run is the undo's own id, by which it can be undone. It is empty if nothing was done.
	Run string `json:"run,omitempty"`
	// Undid has the ids of the runs that it takes back.
	Undid []string `json:"undid"`
	// Changes are those that it takes back, bounded as in transform.Effects.
	Changes     []transform.Change `json:"changes"`
	MoreChanges int                `json:"more_changes,omitempty"`
	// Conflicts are paths that have changed since, and NotRestored those that
	// cannot be brought back. Each has the first 100.
	Conflicts   []transform.PathNote `json:"conflicts,omitempty"`
	NotRestored []transform.PathNote `json:"not_restored,omitempty"`
	// Notice says that a run's journal ends early.
	Notice string `json:"notice,omitempty"`
}

// ErrConflict is the error of an Undo that changed nothing, since paths have changed since the run.
var ErrConflict = errors.New("paths have changed since the run")

// Changes lists the session's runs that changed files, oldest first, as far as the journal still has them.
func (s *Session) Changes() ([]Run, error) {
	if err := s.checkRecorded(); err != nil {
		return nil, err
	}
	return s.history()
}

// Undo takes back one of the session's own runs, as sbx undo does. Runs of other sessions are out of its reach.
func (s *Session) Undo(ctx context.Context, o UndoOptions) (result UndoResult, err error) {
	if err := s.checkRecorded(); err != nil {
		return result, err
	}
	text := strings.Join(slices.Concat([]string{"undo"}, strings.Fields(o.Run), o.Paths), " ")
	err = s.call(ctx, approval.Request{Tool: "undo", Command: text}, policy.Execution(text, nil), nil, func(ctx context.Context) (err error) {
		if err = context.Cause(ctx); err == nil {
			result, err = s.undo(o, text)
		}
		return err
	})
	return result, err
}

func (s *Session) checkRecorded() error {
	if why := undoUnavailable(s.options); why != "" {
		return fmt.Errorf("%w: the session's changes are not recorded: %s", transform.ErrRefused, why)
	}
	return nil
}

// remember notes a run, if it changed anything.
func (s *Session) remember(command string, e transform.Effects) {
	const maxText = 200
	if len(e.Changes) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs = append(s.runs[max(len(s.runs)+1-maxRuns, 0):], Run{Command: fmt.Sprintf("%.*s", maxText, command), Effects: e})
}
