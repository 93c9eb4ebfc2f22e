//go:build amd64 || arm64

package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/undo"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/transform"
)

func undoUnavailable(o Options) string {
	return cmp.Or(o.Policy.WhyNoUndo(), undo.Unavailable())
}

func (s *Session) journalConfig(command ...string) journal.Config {
	o := &s.options
	return journal.NewConfig(o.Policy, environ.ForHelper(o.Policy, o.Env), realpath.Of(o.Workspace), journal.NewID(), command)
}

func (s *Session) history() ([]Run, error) {
	history, err := undo.History(s.journalConfig().Store)
	own, runs := s.ownRuns(), []Run{}
	for _, run := range history {
		if i := slices.IndexFunc(own, func(r Run) bool { return r.Run == run.ID }); i >= 0 {
			own[i].Undone = run.Undone
			runs = append(runs, own[i])
		}
	}
	return runs, err
}

func (s *Session) undo(o UndoOptions, text string) (UndoResult, error) {
	c, own := s.journalConfig(text), s.ownRuns()
	workspace := c.Store.Workspace
	done, err := undo.Undo(c, undo.Request{
		Run: o.Run, Paths: undo.Absolute(o.Paths, workspace, workspace), Force: o.Force, DryRun: o.DryRun,
		Among: func(id string) bool { return slices.ContainsFunc(own, func(r Run) bool { return r.Run == id }) },
	})
	changes := done.Changes(workspace)
	result := UndoResult{
		Undid: []string{}, Changes: append([]transform.Change{}, transform.ChangesOf(first(changes))...), MoreChanges: max(len(changes)-journal.MaxListed, 0),
		Conflicts: transform.NotesOf(first(done.Conflicts)), NotRestored: transform.NotesOf(first(done.NotRestored)), Notice: strings.Join(done.Gaps, "; "),
	}
	for _, run := range done.Runs {
		result.Undid = append(result.Undid, run.ID)
	}
	if done.Applied {
		result.Run = c.ID
		s.remember(text, transform.Effects{Run: c.ID, Changes: transform.ChangesOf(done.Own.Changes), MoreChanges: done.Own.Unlisted})
	} else if err == nil && !o.DryRun {
		err = fmt.Errorf("%w, so nothing was undone: %w", ErrConflict, done.Shortfall())
	}
	return result, err
}

func first[T any](list []T) []T { return list[:min(len(list), journal.MaxListed)] }

func (s *Session) ownRuns() []Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.runs)
}
