package config

import (
	"path"
	"strings"

	"github.com/sbx/sbx/policy/pattern"
)

// misread refuses an entry that is well formed, but would not do what its writer must have meant.
func misread(entries []entry) error {
	for _, e := range entries {
		if cause := e.mistake(); cause != "" {
			return e.place().errorf("%.80q: %s", e.text(), cause)
		}
	}
	return nil
}

func (e entry) mistake() string {
	switch text, name := e.text(), e.key.name; {
	case e.key.syntax == asPath && startsWithVariable(strings.TrimPrefix(text, "!")):
		return "variables are not expanded: write ~ or the full path, or put ./ before a name that starts with $"
	case (name == "write" || name == "read") && e.isException():
		return "only deny rules take exceptions: deny that path, or put ./ before a name that starts with !"
	case (name == "deny_command" || name == "ask_command") && programFolder(text) != "":
		return "a program is matched by its name alone: drop the folder"
	case name == "deny_command" || name == "ask_command":
		return pattern.CommandMistake(text)
	case name == "workspace" && (text != "." || path.Base(e.from.name) != ProjectFile):
		return `workspace can only be "." in a project's ` + ProjectFile + ": give any other with --workspace"
	case (name == "deny_read" || name == "deny_write") && e.from.role != flags:
		// Package resolve judges a flag, and knows whether the name exists as written.
		return pattern.PathMistake(strings.TrimPrefix(text, "!"))
	}
	return ""
}

func (f *file) unknownKey(table, n *node, valid []string) error {
	switch {
	case keyNamed(n.name) != nil && table.line != 0:
		return f.inTable(table.name, n)
	case n.name == "extends" && table.line == 0:
		return f.at(n).errorf("extends belongs in a [profiles.NAME] table: here, choose a profile with the key profile")
	case n.name == "config":
		return f.at(n).errorf("%s is not a key: give --%[1]s on the command line", n.name)
	}
	return f.at(n).errorf("unknown key %.40q: the nearest valid key is %q", n.name, nearest(n.name, valid))
}

// inTable explains a key that was added at the end of a file, where TOML takes it for the last table's.
func (f *file) inTable(table string, n *node) error {
	return f.at(n).errorf("%s stands in the table %.40s, and so is no setting: move it above the first table", n.name, table)
}

// slipped is for a table that takes any name. It rewords the fault of a member
// that is named as a key, and notes one that has no fault.
func (f *file) slipped(table string, n *node, fault error) error {
	switch {
	case keyNamed(n.name) == nil:
		return fault
	case fault != nil:
		return f.inTable(table, n)
	}
	f.slips = append(f.slips, f.inTable(table, n).Error())
	return nil
}

// startsWithVariable reports a path whose first name is such as $HOME or ${dir}.
func startsWithVariable(p string) bool {
	top, _, _ := strings.Cut(p, "/")
	name, ok := strings.CutPrefix(top, "$")
	if !ok || name == "" {
		return false
	}
	return name[0] == '{' || strings.Trim(name, capitals) == ""
}

// programFolder returns the directory with which a command pattern starts, if any.
func programFolder(text string) string {
	folder, _ := path.Split(text[:strings.IndexAny(text+" ", " *")])
	return folder
}
