// Package shellrc lets a shell start where its start-up files are hidden, as they
// are in a closed home: they often export secrets.
//
// Left alone, bash would complain of each, and the system's profile would put its
// own PATH in place of the user's. The package changes arguments, and no rule.
// It has no compatibility promise.
package shellrc

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/realpath"
)

// Call is how a shell was started.
type Call struct {
	Login, Interactive bool
	// Shell is bash, zsh or sh.
	Shell string
	// options is the number of arguments that are options, or their values.
	options int
}

// Parse reads a command line. Shell is "" for any other program.
func Parse(argv []string) (c Call) {
	switch c.Shell = path.Base(argv[0]); c.Shell {
	case "dash":
		c.Shell = "sh"
	case "bash", "zsh", "sh":
	default:
		return Call{}
	}
	args := argv[1:]
	for ; c.options < len(args); c.options++ {
		arg := args[c.options]
		if len(arg) < 2 || arg == "--" || arg[0] != '-' && arg[0] != '+' {
			break
		}
		c.Login = c.Login || arg == "--login" || hasLetter(arg, "l")
		c.Interactive = c.Interactive || hasLetter(arg, "i")
		if takesValue := hasLetter("-"+arg[1:], "oO") || arg == "--rcfile" || arg == "--init-file"; takesValue {
			c.options++
		}
	}
	c.Interactive = c.Interactive || c.options >= len(args)
	return c
}

func hasLetter(arg, letters string) bool {
	return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, letters)
}

// Files returns the start-up files in home that exist and that the call may read. See
// INVOCATION in bash(1), which reads .bashrc for -c too if its input is a socket.
func (c Call) Files(home string) (files []string) {
	var names []string
	switch {
	case c.Shell == "bash" && c.Login:
		names = []string{".bash_profile", ".bash_login", ".profile"}
	case c.Shell == "bash":
		names = []string{".bashrc"}
	case c.Shell == "zsh" && (c.Login || c.Interactive):
		names = []string{".zshenv", ".zprofile", ".zshrc"}
	case c.Shell == "sh" && c.Login:
		names = []string{".profile"}
	}
	for _, name := range names {
		if at := new(realpath.Cache).Follow(home + "/" + name); at.IsFile() {
			files = append(files, at.Path)
		}
	}
	return files
}

// Skip returns argv so that a shell does not try start-up files of which it may read none.
func Skip(argv []string, home string, mayRead func(string) bool) []string {
	c := Parse(argv)
	if files := c.Files(home); len(files) == 0 || slices.ContainsFunc(files, mayRead) {
		return argv
	}
	argv = slices.Clone(argv)
	options := argv[1:min(1+c.options, len(argv))]
	switch {
	case c.Shell == "bash" && c.Login:
		return slices.Insert(argv, 1, "--noprofile")
	case c.Shell == "bash" && (slices.Contains(options, "--rcfile") || slices.Contains(options, "--init-file")):
		return argv
	case c.Shell == "bash":
		return slices.Insert(argv, 1, "--norc")
	case c.Shell == "zsh":
		return slices.Insert(argv, 1, "--no-rcs")
	}
	// sh has no option for it, and reads nothing unless it is a login shell.
	kept := argv[:1:1]
	for _, option := range options {
		if hasLetter(option, "l") {
			option = strings.ReplaceAll(option, "l", "")
		}
		if option != "-" && option != "--login" {
			kept = append(kept, option)
		}
	}
	return append(kept, argv[1+len(options):]...)
}
