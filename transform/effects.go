package transform

import (
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/protocol"
)

// Effects is what a run did to files, in the workspace and the paths that the
// policy lets it write. Temp directories and the cache are left out.
type Effects struct {
	// Run is the run's id, for sbx diff and sbx undo. The audit log has the same.
	Run string `json:"run,omitempty"`
	// Changes has at most 100 entries, sorted by path, and MoreChanges counts the
	// rest. It is empty if nothing changed, and nil if the run was not recorded.
	Changes     []Change `json:"changes"`
	MoreChanges int      `json:"more_changes,omitempty"`
	// NotKept has paths whose earlier state undo cannot bring back, bounded likewise.
	NotKept     []PathNote `json:"not_kept,omitempty"`
	MoreNotKept int        `json:"more_not_kept,omitempty"`
	// Reverted is set if the changes have been undone, as the policy's Revert asks.
	Reverted bool `json:"reverted,omitempty"`
	// UndoError says why the run could not be recorded in full, or reverted.
	UndoError string `json:"undo_error,omitempty"`
}

// Change is what became of a path. A new or deleted directory stands for all in it.
type Change struct {
	// Path is relative to the workspace if it lies there, and otherwise absolute.
	Path string `json:"path"`
	// Kind is created, modified, deleted or renamed.
	Kind string `json:"change"`
	// From is where a renamed file was.
	From string `json:"from,omitempty"`
}

// PathNote is a path, and what is the matter with it.
type PathNote struct {
	Path string `json:"path"`
	// Why is for people. Its words may change.
	Why string `json:"reason"`
}

// ChangesOf is for package session. It has no compatibility promise.
func ChangesOf(changes []journal.Change) []Change {
	return convert(changes, func(c journal.Change) Change { return Change{c.Path, string(c.Kind), c.From} })
}

// NotesOf is for package session. It has no compatibility promise.
func NotesOf(losses []journal.Loss) []PathNote {
	return convert(losses, func(l journal.Loss) PathNote { return PathNote(l) })
}

func effectsOf(e protocol.Effects) Effects {
	return Effects{e.Run, ChangesOf(e.Changes), e.MoreChanges, NotesOf(e.NotKept), e.MoreNotKept, e.Reverted, e.UndoError}
}

func (e Effects) effects() protocol.Effects {
	return protocol.Effects{
		Run: e.Run, MoreChanges: e.MoreChanges, MoreNotKept: e.MoreNotKept, Reverted: e.Reverted, UndoError: e.UndoError,
		Changes: convert(e.Changes, func(c Change) journal.Change {
			return journal.Change{Path: c.Path, Kind: journal.Kind(c.Kind), From: c.From}
		}),
		NotKept: convert(e.NotKept, func(n PathNote) journal.Loss { return journal.Loss(n) }),
	}
}

// convert keeps nil apart from empty.
func convert[From, To any](list []From, one func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = one(item)
	}
	return converted
}
