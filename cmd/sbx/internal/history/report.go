//go:build linux && (amd64 || arm64)

package history

import (
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/helper/undo"
	"github.com/sbx/sbx/policy/shelltext"
)

// maxLines bounds each list, but in a dry run.
const maxLines = 20

// verbs says what an undo does about each kind of change.
var verbs = map[journal.Kind]string{
	journal.Created: "removed", journal.Modified: "restored", journal.Deleted: "restored", journal.Renamed: "moved",
}

// Report prints what an undo did, or would do, and reports whether that is all that was asked for.
func Report(c journal.Config, request undo.Request, r undo.Result) (isWhole bool) {
	most := maxLines
	if request.DryRun {
		most = math.MaxInt
	}
	say := func(prefix string, losses []journal.Loss) {
		var lines []string
		for _, loss := range losses {
			lines = append(lines, prefix+loss.Path+": "+loss.Why)
		}
		for _, line := range bounded(lines, most) {
			protocol.Say(os.Stderr, line)
		}
	}
	if stops := len(r.Conflicts) > 0 && !request.Force; stops {
		say("", r.Conflicts)
		protocol.Say(os.Stderr, "nothing was undone: name other paths, or use --force, which keeps what it replaces")
		return false
	}
	var lines []string
	for _, change := range r.Changes(c.Store.Workspace) {
		line := fmt.Sprintf("%-8s  %s", verbs[change.Kind], change.Path)
		if change.From != "" {
			line += " back to " + change.From
		}
		lines = append(lines, line)
	}
	fmt.Println(headline(request, r.Runs))
	for _, line := range bounded(lines, most) {
		fmt.Println("  " + shelltext.Printable(line))
	}
	if r.Applied && len(lines) > 0 {
		fmt.Println("To take this back: sbx undo --run " + journal.ShortID(c.ID))
	}
	say("could not restore ", r.NotRestored)
	for _, gap := range r.Gaps {
		protocol.Say(os.Stderr, gap)
	}
	return len(r.NotRestored)+len(r.Gaps) == 0
}

func headline(request undo.Request, runs []undo.Run) string {
	const maxCommand = 60
	words := []string{"Undid"}
	if request.DryRun {
		words[0] = "Would undo"
	}
	if len(request.Paths) > 0 {
		words = append(words, "a part of")
	}
	words = append(words, "run", journal.ShortID(runs[0].ID), "("+cut(commandText(runs[0].Command), maxCommand)+")")
	if request.Since != "" && len(runs) > 1 {
		words = append(words, fmt.Sprintf("and %d after it", len(runs)-1))
	}
	return strings.Join(words, " ")
}

func bounded(lines []string, most int) []string {
	if len(lines) <= most {
		return lines
	}
	return append(lines[:most:most], fmt.Sprintf("and %d more", len(lines)-most))
}
