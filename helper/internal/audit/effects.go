package audit

import "github.com/sbx/sbx/helper/protocol"

// effectFields spells out what a run changed, in values that redaction looks into.
func effectFields(e protocol.Effects) []any {
	if e.Changes == nil {
		return []any{"changes", nil}
	}
	var changes, notKept []any
	for _, c := range e.Changes {
		change := map[string]any{"path": c.Path, "change": string(c.Kind)}
		if c.From != "" {
			change["from"] = c.From
		}
		changes = append(changes, change)
	}
	for _, loss := range e.NotKept {
		notKept = append(notKept, map[string]any{"path": loss.Path, "reason": loss.Why})
	}
	return []any{"changes", changes, "more_changes", e.MoreChanges, "not_kept", notKept, "reverted", e.Reverted}
}
