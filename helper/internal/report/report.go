// Package report collects a run's denials and puts them into words.
package report

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/sbx/sbx/policy"
)

const (
	// maxKept bounds the distinct denials that a run remembers: the latest ones.
	maxKept = 256
	// maxLines is how many a failed run prints.
	maxLines = 5
)

// Denial is one thing that the sandbox refused.
type Denial struct {
	// Action is read, write or connect.
	Action string `json:"action"`
	Target string `json:"target"`
	Reason string `json:"reason"`
	// Allow is the narrowest flag that would allow it, as arguments, if one would.
	Allow []string `json:"allow,omitempty"`
}

// Log collects denials. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	denials []Denial
}

// Add records a denial, unless it is probing that tools always do.
func (l *Log) Add(q policy.Request, d policy.Decision) {
	if IsProbe(q) {
		return
	}
	denial := Denial{Action: q.Verb(), Target: q.Target(), Reason: d.Why}
	if d.Flag != "" {
		denial.Allow = slices.DeleteFunc([]string{d.Flag, d.Value}, func(word string) bool { return word == "" })
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.denials = slices.DeleteFunc(l.denials, func(old Denial) bool { return old.Action == denial.Action && old.Target == denial.Target })
	if len(l.denials) == maxKept {
		l.denials = l.denials[1:]
	}
	l.denials = append(l.denials, denial)
}

// Denials returns them latest first, since the last is the likeliest cause of a failure.
func (l *Log) Denials() []Denial {
	l.mu.Lock()
	defer l.mu.Unlock()
	denials := slices.Clone(l.denials)
	slices.Reverse(denials)
	return denials
}

// probes are what programs try and do well without.
var probes = []struct{ part, who string }{
	{"/nscd/socket", "glibc, before it reads /etc/passwd"},
	{"/run/systemd/userdb/", "glibc's user lookup"},
	{"/go/telemetry", "the go command's counters"},
	{"/__pycache__", "Python, beside its installed modules"},
}

// IsProbe reports an act that programs try and do well without.
func IsProbe(q policy.Request) bool {
	return slices.ContainsFunc(probes, func(p struct{ part, who string }) bool { return strings.Contains(q.Path, p.part) })
}

// Lines words the denials for a terminal, with paths relative to the workspace.
func Lines(denials []Denial, workspace string) []string {
	short := func(p string) string {
		if rel, ok := strings.CutPrefix(p, workspace+"/"); ok && !strings.ContainsAny(rel[:1], "~@-") {
			return path.Clean(rel)
		}
		return p
	}
	var lines []string
	for i, d := range denials {
		if i == maxLines {
			return append(lines, fmt.Sprintf("and %d more", len(denials)-i))
		}
		line := fmt.Sprintf("denied %s %s: %s", d.Action, short(d.Target), d.Reason)
		if len(d.Allow) > 0 {
			line += " (allow with"
			for _, word := range d.Allow {
				line += " " + Quote(short(word))
			}
			line += ")"
		}
		lines = append(lines, line)
	}
	return lines
}

// Quote makes text one word of a shell line.
func Quote(text string) string {
	switch {
	case text != "" && !strings.ContainsFunc(text, needsQuotes):
		return text
	case Printable(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var quoted strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	return "$'" + quoted.String() + "'"
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@+,", r)
}

// Printable escapes whatever a terminal could take for a command or a new line.
func Printable(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && r != utf8.RuneError {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}
