package explain

import (
	"fmt"
	"io"

	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/protocol"
)

func printEffects(w io.Writer, o protocol.Outcome) {
	for _, line := range effectLines(o) {
		protocol.Say(w, line)
	}
}

// effectLines says what of a run cannot be undone, and whether it has been.
func effectLines(o protocol.Outcome) (lines []string) {
	const maxLosses = 5
	shown := min(len(o.NotKept), maxLosses)
	for _, loss := range o.NotKept[:shown] {
		lines = append(lines, "cannot undo the change to "+loss.Path+": "+loss.Why)
	}
	if more := len(o.NotKept) - shown + o.MoreNotKept; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more (sbx undo --dry-run lists them)", more))
	}
	if o.UndoError != "" {
		lines = append(lines, o.UndoError)
	}
	if o.Reverted && o.ExitCode != 0 {
		lines = append(lines, "reverted the command's changes (see them with sbx diff --run "+journal.ShortID(o.Run)+")")
	}
	return lines
}
