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
	// maxLines is how many denials a run prints.
	maxLines = 5
	// maxWords is the length of the longest hint that is fit for one line.
	maxWords = 10
)

// Style says when lines are printed, and for whom.
type Style struct {
	// Quiet keeps them for a failure.
	Quiet bool
	// ForAgent names settings in place of flags, which a stand-in, a hook and the server cannot take.
	ForAgent bool
}

// Print says what sbx denied, withheld or ended.
func (s Style) Print(w io.Writer, o protocol.Outcome) {
	defer printEffects(w, o) // whatever the style
	if o.ExitCode == 0 && s.Quiet {
		return
	}
	if o.Err != nil {
		protocol.Say(w, o.Err.Error())
	}
	if o.TimedOut && s.ForAgent {
		protocol.Say(w, "the command timed out and was ended (the user has to raise timeout in sbx's settings)")
	} else if o.TimedOut {
		protocol.Say(w, "the command timed out and was ended (allow more time with --timeout)")
	}
	if o.Notice != "" {
		protocol.Say(w, o.Notice)
	}
	for _, line := range s.Lines(o) {
		protocol.Say(w, line)
	}
}

// Lines is Style.Lines for a person at the command line.
func Lines(o protocol.Outcome) []string { return Style{}.Lines(o) }

// Lines words the denials, the withheld variables and the processes that were ended, with paths relative to the workspace.
func (s Style) Lines(o protocol.Outcome) []string {
	lines := s.denialLines(o.Denials, o.Unlisted, o.Workspace)
	if len(o.Withheld) > 0 {
		var flags []string
		for _, name := range o.Withheld {
			flags = append(flags, string(policy.FlagEnv), name)
		}
		lines = append(lines, "withheld "+strings.Join(o.Withheld, ", ")+": only harmless values pass ("+s.Remedy(flags, o.Workspace)+")")
	}
	if len(o.Ended) > 0 {
		lines = append(lines, "ended "+strings.Join(o.Ended, ", ")+": nothing outlives the command (use it in the same command, wait for it, or list it under services)")
	}
	return lines
}

// Remedy words the flags that would allow something.
func (s Style) Remedy(flags []string, workspace string) string {
	switch {
	case len(flags) > maxWords:
		return "sbx learn lists what to allow"
	case s.ForAgent:
		return AskUser(flags, workspace)
	}
	return "allow with " + Flags(flags, workspace)
}

// denialLines takes the count of further denials as unlisted.
func (s Style) denialLines(denials []protocol.Denial, unlisted int, workspace string) (lines []string) {
	shown := min(len(denials), maxLines)
	for _, d := range denials[:shown] {
		line := "denied " + Subject(d, workspace) + ": " + d.Reason
		if len(d.Allow) > 0 {
			d.Remedy = s.Remedy(d.Allow, workspace)
		}
		if d.Remedy != "" {
			line += " (" + d.Remedy + ")"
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
