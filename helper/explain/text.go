package explain

import (
	"fmt"
	"io"
	"strings"

	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/shelltext"
)

const (
	// maxLines is how many denials a failed run prints.
	maxLines = 5
	// maxWords is the length of the longest hint that is fit for one line.
	maxWords = 10
)

// Print says what went wrong, if sbx had a part in it.
func Print(w io.Writer, o protocol.Outcome) {
	defer printEffects(w, o) // whatever the status
	if o.ExitCode == 0 {
		return
	}
	if o.Err != nil {
		protocol.Say(w, o.Err.Error())
	}
	if o.TimedOut {
		protocol.Say(w, "the command timed out and was ended (allow more time with --timeout)")
	}
	if o.Notice != "" {
		protocol.Say(w, o.Notice)
	}
	for _, line := range Lines(o) {
		protocol.Say(w, line)
	}
}

// Lines words the denials and the withheld variables, with paths relative to the workspace.
func Lines(o protocol.Outcome) []string {
	lines := denialLines(o.Denials, o.Unlisted, o.Workspace)
	if len(o.Withheld) == 0 {
		return lines
	}
	var flags []string
	for _, name := range o.Withheld {
		flags = append(flags, string(policy.FlagEnv), name)
	}
	return append(lines, "withheld "+strings.Join(o.Withheld, ", ")+": only known, harmless variables pass (allow with "+Flags(flags, "")+")")
}

// denialLines takes the count of further denials as unlisted.
func denialLines(denials []protocol.Denial, unlisted int, workspace string) (lines []string) {
	shown := min(len(denials), maxLines)
	for _, d := range denials[:shown] {
		line := "denied " + Subject(d, workspace) + ": " + d.Reason
		if len(d.Allow) > maxWords {
			line += " (sbx learn lists what to allow)"
		} else if len(d.Allow) > 0 {
			line += " (allow with " + Flags(d.Allow, workspace) + ")"
		}
		lines = append(lines, line)
	}
	for _, d := range denials[shown:] {
		unlisted += 1 + d.More
	}
	if unlisted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more (sbx learn lists them)", unlisted))
	}
	return lines
}

// Subject words what was denied, such as "write out/a and 2 more".
func Subject(d protocol.Denial, workspace string) string {
	text := d.Action + " " + Relative(d.Target, workspace)
	if d.More > 0 {
		text += fmt.Sprintf(" and %d more", d.More)
	}
	return shelltext.Printable(text)
}

// Flags returns a denial's Allow as shell text.
func Flags(allow []string, workspace string) string {
	return shelltext.Line(allow, func(word string) string { return shelltext.QuoteVisibly(Relative(word, workspace)) })
}

// Relative shortens a path in the workspace, which is where flags take it from,
// unless a flag would read its first character as something else.
func Relative(p, workspace string) string {
	if rel, ok := strings.CutPrefix(p, workspace+"/"); ok && workspace != "" && rel != "" && !strings.ContainsAny(rel[:1], "~@-!$") {
		return rel
	}
	return p
}
