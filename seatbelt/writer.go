package seatbelt

import (
	"slices"
	"strconv"
	"strings"
)

const (
	// maxData is the size of Seatbelt's largest data object. It may pack many
	// paths into one, so all parameters together are held to it.
	maxData = 65535
	// maxText leaves the command most of the 1 MiB that macOS has for
	// arguments and environment.
	maxText = 256 << 10
)

// writer gathers a profile. A user's text gets in through param alone.
type writer struct {
	text   strings.Builder
	params []Param
	names  map[string]string // by value
	data   int
	// filters counts the bytes of filters as they are made, ahead of text.
	filters int
}

func newWriter() *writer { return &writer{names: map[string]string{}} }

// full lets a loop stop early once the profile is bound to be refused.
func (w *writer) full() bool {
	return w.data > maxData || max(w.text.Len(), w.filters) > maxText
}

func (w *writer) profile() (Profile, error) {
	if w.full() {
		return Profile{}, invalid("its paths are too many for Seatbelt (over 64 KiB of patterns or 256 KiB of rules): " +
			"name folders in place of their files, or use a workspace with fewer repositories")
	}
	return Profile{w.text.String(), w.params}, nil
}

func (w *writer) include(rules string) { w.text.WriteString("\n" + rules) }

// rule writes one rule that applies where any of the filters does. With none
// it writes nothing, since a rule without filters applies everywhere.
func (w *writer) rule(comment, head string, filters ...string) {
	if len(filters) == 0 {
		return
	}
	if comment != "" {
		w.text.WriteString("\n; " + comment + "\n")
	}
	w.text.WriteString(form(head, filters) + "\n")
}

func (w *writer) param(filter, kind, value string) string {
	name, ok := w.names[value]
	if !ok {
		name = kind + "_" + strconv.Itoa(len(w.params))
		w.names[value] = name
		w.params = append(w.params, Param{name, value})
		w.data += len(value)
	}
	text := "(" + filter + ` (param "` + name + `"))`
	w.filters += len(text)
	return text
}

func (w *writer) literal(path string) string  { return w.param("literal", "PATH", path) }
func (w *writer) subpath(path string) string  { return w.param("subpath", "PATH", path) }
func (w *writer) regex(pattern string) string { return w.param("regex", "REGEX", pattern) }

// anyCase returns filters that between them match every spelling of the paths,
// each followed by end.
func (w *writer) anyCase(paths []string, end string) []string {
	var filters []string
	for _, pattern := range pathPatterns(paths, end) {
		filters = append(filters, w.regex(pattern))
	}
	return filters
}

func form(head string, parts []string) string {
	if line := "(" + head + " " + strings.Join(parts, " ") + ")"; len(line) <= 90 && !strings.Contains(line, "\n") {
		return line
	}
	return "(" + head + strings.ReplaceAll("\n"+strings.Join(parts, "\n"), "\n", "\n  ") + ")"
}

func combine(head string, filters []string) string {
	if len(filters) == 1 {
		return filters[0]
	}
	return form(head, filters)
}

// allOf and anyOf need at least one filter.
func allOf(filters ...string) string { return combine("require-all", filters) }
func anyOf(filters ...string) string { return combine("require-any", filters) }

func not(filter string) string { return "(require-not " + filter + ")" }

// but matches where filter does and none of the exceptions do.
func but(filter string, exceptions ...string) string {
	return allOf(slices.Concat([]string{filter}, each(exceptions, not))...)
}

func distinct(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func each[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
