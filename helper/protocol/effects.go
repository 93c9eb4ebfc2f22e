package protocol

import "github.com/sbx/sbx/helper/journal"

// Effects is what a run did to files. transform.Effects describes the fields.
type Effects struct {
	Run         string           `json:"run,omitempty"`
	Changes     []journal.Change `json:"changes"`
	MoreChanges int              `json:"more_changes,omitempty"`
	NotKept     []journal.Loss   `json:"not_kept,omitempty"`
	MoreNotKept int              `json:"more_not_kept,omitempty"`
	Reverted    bool             `json:"reverted,omitempty"`
	UndoError   string           `json:"undo_error,omitempty"`
}
