package policy

import "time"

// The bounds of a workspace's undo journal, where a Policy has none.
const (
	DefaultUndoSize = 2 << 30
	DefaultUndoAge  = 7 * 24 * time.Hour
)

// Revert says when a run's changes are undone as it ends.
type Revert string

// The values of Revert, beside "" for never.
const (
	// RevertOnFailure is for any status but 0, a timeout too.
	RevertOnFailure Revert = "on-failure"
	RevertAlways    Revert = "always"
)

// WhyNoUndo says why runs under the policy are not recorded for undo, or returns "".
func (p Policy) WhyNoUndo() string {
	switch {
	case !p.Confines():
		return "under " + string(p.Mode) + " sbx does not see what a command changes"
	case p.Waives(Metadata):
		return "with metadata waived sbx does not see all that a command changes"
	case p.NoUndo:
		return "undo is switched off, by --no-undo or undo = false"
	}
	return ""
}

func (p Policy) validateUndo() error {
	switch {
	case p.UndoAge < 0:
		return Invalid("undo_age is negative: give a duration such as 168h")
	case p.Revert == "":
	case p.Revert != RevertOnFailure && p.Revert != RevertAlways:
		return Invalid("cannot revert %q: use --revert on-failure or --revert always", string(p.Revert))
	case p.WhyNoUndo() != "":
		return Invalid("cannot revert: %s: drop one of the two", p.WhyNoUndo())
	}
	return nil
}

// Records reports whether a change at path belongs in the undo journal. All
// does, approved writes too, but for temp directories, caches and the kernel's files.
func (r *Resolved) Records(path string) bool {
	if rule := r.Rules.highest(path, Readable); rule != nil && rule.Effect == Writable {
		return rule.Source != FromTemp && rule.Source != FromDevices
	}
	return path != "/" && !Within(path, "/dev") && !IsKernelPath(path)
}
