//go:build linux && (amd64 || arm64)

package history

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/undo"
	"github.com/sbx/sbx/policy/shelltext"
)

var statusWords = [...]string{
	journal.Finished: "finished", journal.Running: "running", journal.Interrupted: "interrupted", journal.Unreadable: "unreadable",
}

// Object is a run in sbx history --json.
type Object struct {
	Run     string    `json:"run"`
	Time    time.Time `json:"time"`
	Command []string  `json:"command"`
	Status  string    `json:"status"`
	journal.Counts
	NotKept int      `json:"not_kept"`
	Bytes   int64    `json:"bytes"`
	Undone  bool     `json:"undone"`
	Undoes  []string `json:"undoes,omitempty"`
}

// Objects returns the runs, latest first.
func Objects(runs []undo.Run) []Object {
	objects := []Object{}
	for _, r := range slices.Backward(runs) {
		objects = append(objects, Object{r.ID, r.Start.UTC(), r.Command, statusWords[r.Status], r.Counts, r.Lost, r.Bytes, r.Undone, r.Undoes})
	}
	return objects
}

// List prints a line for each run, latest first.
func List(runs []undo.Run) error {
	const minCommand = 30
	width := 0
	for _, run := range runs {
		width = max(width, len(summary(run)))
	}
	return page(func(s screen) {
		for _, run := range slices.Backward(runs) {
			id := shelltext.Printable(journal.ShortID(run.ID))
			columns := fmt.Sprintf("  %s  %-*s  ", run.Start.Format("2006-01-02 15:04"), width, summary(run))
			command := commandText(run.Command)
			if s.width > 0 {
				command = cut(command, max(s.width-len(id)-len(columns), minCommand))
			}
			if s.colour {
				id = "\x1b[33m" + id + "\x1b[m"
			}
			_, _ = fmt.Fprintln(s, id+columns+command) // page reports it
		}
	})
}

func summary(run undo.Run) string {
	var parts []string
	for _, count := range []struct {
		n    int
		what journal.Kind
	}{
		{run.Counts.Created, journal.Created}, {run.Counts.Modified, journal.Modified},
		{run.Counts.Deleted, journal.Deleted}, {run.Counts.Renamed, journal.Renamed}, {run.Lost, "not kept"},
	} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprint(count.n, " ", count.what))
		}
	}
	if run.Status != journal.Finished {
		parts = append(parts, statusWords[run.Status])
	}
	if run.Undone {
		parts = append(parts, "undone")
	}
	return strings.Join(parts, ", ")
}

// commandText shows shell text as it was typed.
func commandText(argv []string) string {
	const longScript = 60
	isShell := len(argv) >= 3 && strings.HasSuffix(argv[0], "sh") && argv[1] == "-c"
	switch {
	case len(argv) == 1:
		return shelltext.Printable(argv[0])
	case isShell && len(argv) == 4 && argv[2] == "--":
		return shelltext.Printable(argv[3])
	case isShell && len(argv) > 4 && len(argv[2]) > longScript: // the word after it is its name: see sh(1)
		argv = argv[3:]
	}
	return shelltext.Line(argv, shelltext.QuoteVisibly)
}

func cut(text string, width int) string {
	if utf8.RuneCountInString(text) <= width {
		return text
	}
	return fmt.Sprintf("%.*s...", width-len("..."), text)
}
