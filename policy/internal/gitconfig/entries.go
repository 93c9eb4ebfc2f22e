package gitconfig

import (
	"iter"
	"strings"
)

// Entry is a setting with all that is needed to write it again. One with no Key is only a comment.
type Entry struct {
	Section, Subsection, Key, Value string
	// Bare is set for a key with no "=", which means true.
	Bare bool
	// Comment is text that git does not obey: the rest of the line, or a line that it cannot read.
	Comment string
}

// Entries yields all of text, in order.
func Entries(text string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		var section, subsection string
		for {
			if text = strings.TrimLeft(text, blank+"\n"); text == "" {
				return
			}
			start := text
			if text[0] == '[' {
				section, text = header(text[1:])
				subsection = subsectionOf(start[1+len(section) : len(start)-len(text)])
				continue
			}
			e := Entry{Section: section, Subsection: subsection}
			e.Key, text = name(text)
			if rest, ok := strings.CutPrefix(strings.TrimLeft(text, blank), "="); ok && e.Key != "" {
				e.Value, text = unquote(rest)
				line := rest[:len(rest)-len(text)]
				if at := strings.IndexAny(line, "#;"); at >= 0 && !strings.Contains(e.Value, strings.TrimRight(line[at:], blank+"\n\"")) {
					e.Comment = line[at:]
				}
			} else {
				e.Comment, text, _ = strings.Cut(text, "\n")
				after := strings.TrimLeft(e.Comment, blank)
				if e.Bare = e.Key != "" && (after == "" || after[0] == '#' || after[0] == ';'); !e.Bare {
					e.Key, e.Comment = "", start[:len(start)-len(text)]
				}
			}
			if !yield(e) {
				return
			}
		}
	}
}

// subsectionOf reads what follows a section's name: ` "NAME"]`, or the old `.NAME]`.
func subsectionOf(text string) string {
	text = strings.Trim(text, blank+"]\n")
	if old, ok := strings.CutPrefix(text, "."); ok {
		return strings.ToLower(old)
	}
	var out []byte
	for i := 1; i < len(text)-1; i++ {
		if text[i] == '\\' {
			i++
		}
		out = append(out, text[i])
	}
	return string(out)
}
