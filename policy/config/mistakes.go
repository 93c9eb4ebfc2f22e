package config

import (
	"path"
	"strings"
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
	}
	return ""
}

// startsWithVariable reports a path whose first name is such as $HOME or ${dir}.
func startsWithVariable(p string) bool {
	top, _, _ := strings.Cut(p, "/")
	name, ok := strings.CutPrefix(top, "$")
	return ok && name != "" && (name[0] == '{' || strings.Trim(name, capitals) == "")
}

// programFolder returns the folder with which a command pattern starts, if any.
func programFolder(pattern string) string {
	folder, _ := path.Split(pattern[:strings.IndexAny(pattern+" ", " *")])
	return folder
}
