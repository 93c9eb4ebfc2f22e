//go:build linux && (amd64 || arm64)

package patch

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/helper/undo"
)

// Columns of the table.
const (
	maxName = 50
	maxBar  = 24
)

type statRow struct {
	name, note     string
	added, removed int
}

// Stat prints a line for each file and one for all, as git diff --stat does.
func (p Printer) Stat(files []undo.File) {
	var rows []statRow
	var total statRow
	nameWidth, most := 0, 0
	for _, f := range files {
		if row, ok := p.measure(f); ok {
			rows = append(rows, row)
			total.added, total.removed = total.added+row.added, total.removed+row.removed
			nameWidth, most = max(nameWidth, min(utf8.RuneCountInString(row.name), maxName)), max(most, row.added+row.removed)
		}
	}
	bar := func(sign string, lines int) string {
		if most > maxBar {
			lines = (lines*maxBar + most - 1) / most
		}
		return strings.Repeat(sign, lines)
	}
	for _, row := range rows {
		bars := p.paint(green, bar("+", row.added)) + p.paint(red, bar("-", row.removed))
		counted := fmt.Sprintf("%*d %s", len(fmt.Sprint(most)), row.added+row.removed, bars)
		_, _ = fmt.Fprintf(p.Out, " %-*s | %s\n", nameWidth, row.name, strings.TrimRight(cmp.Or(escape(row.note), counted), " "))
	}
	if len(rows) > 0 {
		p.line("", fmt.Sprintf(" %s changed, %s(+), %s(-)", Count(len(rows), "file"), Count(total.added, "insertion"), Count(total.removed, "deletion")))
	}
}

func (p Printer) measure(f undo.File) (row statRow, changed bool) {
	row.name = quote(p.Name(cmp.Or(f.New.Path, f.Old.Path)))
	if f.Old.Path != "" && f.New.Path != "" && f.Old.Path != f.New.Path {
		row.name = quote(p.Name(f.Old.Path)) + " => " + row.name
	}
	switch c, err := read(f); {
	case err != nil:
		row.note = "not compared: " + err.Error()
	case c.isEmpty():
		return row, false
	case c.isBinary():
		row.note = fmt.Sprintf("Bin %d -> %d bytes", len(c.old), len(c.new))
	default:
		hunks := c.hunks()
		row.added, row.removed = bytes.Count(hunks, []byte("\n+")), bytes.Count(hunks, []byte("\n-"))
	}
	return row, true
}

// Count words a number of things.
func Count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}
