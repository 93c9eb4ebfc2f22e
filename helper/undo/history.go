//go:build linux && (amd64 || arm64)

package undo

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/journal"
)

// Run is a run and whether it stands.
type Run struct {
	journal.Run
	// Undone is set if a later run, which stands, has undone all of it.
	Undone bool
}

// IsUndo reports whether the run was an undo.
func (r Run) IsUndo() bool { return len(r.Undoes) > 0 }

// History lists a workspace's runs, oldest first.
func History(store journal.Store) ([]Run, error) {
	found, err := store.Runs()
	if err != nil {
		return nil, fmt.Errorf("read the undo journal: %w", err)
	}
	runs, undone := make([]Run, len(found)), map[string]bool{}
	for i, run := range slices.Backward(found) {
		runs[i] = Run{store.Complete(run), undone[run.ID]}
		if isWhole := run.Status == journal.Finished && len(run.Paths) == 0; isWhole && !undone[run.ID] {
			for _, id := range run.Undoes {
				undone[id] = true
			}
		}
	}
	return runs, nil
}

// Selection names runs, and paths in them. With no id, it is the latest run
// that has ended, is not undone, and is no undo.
type Selection struct {
	// Run is one run, and Since a run with all after it. A unique start of an id will do.
	Run, Since string
	// Paths are absolute and clean, and stand for all beneath them. None means all.
	Paths []string
	// Among, if set, says by their ids which runs can be chosen. It does not go with Since.
	Among func(id string) bool
}

func (s Selection) mayChoose(run Run) bool { return s.Among == nil || s.Among(run.ID) }

// ErrNoRun means that no run is left to choose by default.
var ErrNoRun = errors.New("no recorded run has changed this workspace, or all are undone: see sbx history")

// choose returns the indexes of the runs that are named.
func (s Selection) choose(history []Run) (first, last int, err error) {
	switch {
	case s.Run != "" && s.Since != "":
		return 0, 0, errors.New("name one run with --run, or the first of several with --since, not both")
	case s.Run != "":
		first, err = s.find(history, s.Run)
		return first, first, err
	case s.Since != "":
		first, err = s.find(history, s.Since)
		return first, len(history) - 1, err
	}
	for i, run := range slices.Backward(history) {
		if stands := !run.Undone && !run.IsUndo() && run.Status != journal.Running; stands && s.mayChoose(run) {
			return i, i, nil
		}
	}
	return 0, 0, ErrNoRun
}

func (s Selection) find(history []Run, id string) (int, error) {
	hasID := func(run Run) bool { return strings.HasPrefix(run.ID, id) && s.mayChoose(run) }
	i := slices.IndexFunc(history, hasID)
	if i < 0 {
		return 0, fmt.Errorf("there is no run %q to choose: it changed nothing here, or has been evicted: see sbx history", id)
	} else if slices.ContainsFunc(history[i+1:], hasID) {
		return 0, fmt.Errorf("several runs start with %q: give more of the id", id)
	}
	return i, nil
}

// toUndo returns the runs whose net effect is to be taken back: those that are
// named, and every undo that has had a go at them. Without a name, it resumes an
// undo that was interrupted.
func (s *Selection) toUndo(history []Run) (runs []Run, err error) {
	var ids []string
	isDefault := s.Run == "" && s.Since == "" && len(s.Paths) == 0
	isHalfDone := func(run Run) bool { return run.IsUndo() && run.Status == journal.Interrupted && s.mayChoose(run) }
	if n := len(history) - 1; isDefault && n >= 0 && isHalfDone(history[n]) {
		ids, s.Paths = slices.Clone(history[n].Undoes), history[n].Paths
	} else {
		first, last, err := s.choose(history)
		if err != nil {
			return nil, err
		} else if first == last && history[first].Undone {
			return nil, fmt.Errorf("run %s is undone already: see sbx history", journal.ShortID(history[first].ID))
		}
		for _, run := range history[first : last+1] {
			ids = append(ids, run.ID)
		}
	}
	isChosen := func(id string) bool { return slices.Contains(ids, id) }
	for _, run := range history {
		// One that undid other runs as well cannot be taken apart. The files will tell what it did.
		isFollowUp := run.IsUndo() && !slices.ContainsFunc(run.Undoes, func(id string) bool { return !isChosen(id) })
		if !isChosen(run.ID) && !isFollowUp {
			continue
		} else if run.Status == journal.Running {
			return nil, fmt.Errorf("run %s has not ended: wait for it, or stop it", journal.ShortID(run.ID))
		}
		runs, ids = append(runs, run), append(ids, run.ID)
	}
	return runs, nil
}

func load(runs []Run) (*journal.Span, error) {
	plain := make([]journal.Run, len(runs))
	for i, run := range runs {
		plain[i] = run.Run
	}
	return journal.Load(plain)
}
