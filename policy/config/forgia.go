package config

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2/unstable"
)

// isForgia knows forgia's deny.toml by its tables: sbx's read and write are lists.
func isForgia(root *node) bool {
	return slices.ContainsFunc(root.children, func(n *node) bool {
		return n.kind == unstable.Table && slices.Contains([]string{"read", "write", "execute"}, n.name)
	})
}

func (f *file) readForgia(root *node) error {
	if err := f.only(root, "read", "write", "execute"); err != nil {
		return err
	}
	return f.each(root, func(table *node) error {
		list := table.byName["patterns"]
		if err := f.only(table, "patterns"); err != nil || list == nil {
			return err
		}
		patterns, err := f.read(keyNamed("deny_command"), list)
		if err != nil {
			return err
		}
		if table.name == "execute" {
			patterns, err = forgiaCommands(patterns)
		} else {
			patterns, err = forgiaPaths(keyNamed("deny_"+table.name), patterns)
		}
		f.entries = append(f.entries, patterns...)
		return err
	})
}

// forgiaCommands keeps the one wildcard that forgia has, a star at the end.
func forgiaCommands(patterns []entry) (commands []entry, _ error) {
	for _, e := range patterns {
		text := strings.TrimSpace(e.value.(string))
		if strings.HasPrefix(text, "!") {
			continue
		}
		// sbx knows a program by its name. A whole directory cannot be said that way.
		if folder := programFolder(text); folder != "" {
			if text = text[len(folder):]; text == "" || text[0] == '*' || text[0] == ' ' {
				return nil, e.place().errorf("%.80q names a folder, and a program is matched by its name alone: list the programs", e.value)
			}
		}
		literal := strings.TrimSuffix(text, "*")
		e.value = escape(literal, `\*`) + text[len(literal):]
		commands = append(commands, e)
	}
	return commands, nil
}

func escape(text, special string) string {
	for c := range strings.SplitSeq(special, "") {
		text = strings.ReplaceAll(text, c, `\`+c)
	}
	return text
}

// maxDoubleStars bounds forgiaGlobs, whose result can double with each.
const maxDoubleStars = 4

// forgiaPaths keeps the order, since for both programs an exception lifts only what comes before it.
func forgiaPaths(k *key, patterns []entry) (rules []entry, _ error) {
	for _, e := range patterns {
		pattern, except := strings.CutPrefix(e.value.(string), "!")
		if pattern == "" || strings.Count(pattern, "**") > maxDoubleStars {
			return nil, e.place().errorf("the pattern is empty, or has ** over %d times: simplify it", maxDoubleStars)
		}
		for _, glob := range forgiaGlobs(pattern) {
			if !doublestar.ValidatePattern(glob) {
				return nil, e.place().errorf("pattern %.80q is malformed: close its brackets", pattern)
			}
			if except {
				glob = "!" + glob
			}
			rules = append(rules, entry{k, glob, e.from, e.line})
		}
	}
	return rules, nil
}

// forgiaGlobs returns globs that together match what the pattern does for forgia.
func forgiaGlobs(pattern string) []string {
	if !strings.Contains(pattern, "**") {
		glob := strings.ReplaceAll(escape(pattern, "{}"), "[!", `[\!`)
		if !strings.Contains(glob, "/") {
			// It is tried on the base name too.
			glob = "**/" + glob
		}
		return []string{glob}
	}
	// Both ** and **/ stand for any text, even a part of a name.
	parts := strings.Split(strings.ReplaceAll(escape(pattern, `\[]{}`), "**/", "**"), "**")
	globs := []string{parts[0]}
	for _, after := range parts[1:] {
		after = strings.TrimLeft(after, "*")
		var longer []string
		for _, before := range globs {
			if before == "" || strings.HasSuffix(before, "/") {
				longer = append(longer, before+"**/*"+after)
				continue
			}
			before = strings.TrimSuffix(before, "*")
			longer = append(longer, before+"*"+after, before+"*/**/*"+after)
		}
		globs = longer
	}
	return globs
}
