package explain

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/shelltext"
)

// maxRead bounds the words of a command line, and the matches of a glob, that are looked at.
const maxRead = 1000

// Command is what a command line says. It is a guess, good for hints alone.
type Command struct {
	// simple holds the arguments, and each command of the shell text among them.
	simple [][]word
	// paths is where the words lead.
	paths []string
}

// word is an argument. Its path follows every symlink but one in the last name.
type word struct{ text, path string }

// ReadCommand reads a command that starts in dir with the variables of getenv.
func ReadCommand(argv []string, dir string, getenv func(string) string) (c Command) {
	lists := [][]string{argv}
	if i := slices.IndexFunc(argv, takesText); i >= 0 {
		for _, text := range argv[i+1:] {
			lists = append(lists, split(text, getenv)...)
		}
	}
	left := maxRead
	for _, list := range lists {
		var words []word
		for _, text := range list[:min(len(list), left)] {
			left--
			p := text
			if name, value, ok := strings.Cut(text, "="); ok && !strings.Contains(name, "/") {
				p = value
			}
			if p == "" || p[0] == '-' {
				words = append(words, word{text: text})
				continue
			}
			p = hostenv.Absolute(p, dir, getenv("HOME"))
			parent, name := path.Split(strings.TrimRight(p, "/"))
			parent = realpath.Of(parent)
			p = path.Join(parent, name)
			words = append(words, word{text, p})
			// Only the last name is a glob here, so that no tree is walked.
			if matches, _ := filepath.Glob(path.Join(escape(parent), name)); len(matches) > 0 && !realpath.Lstat(p).Exists() {
				c.paths = append(c.paths, matches[:min(len(matches), max(maxRead-len(c.paths), 0))]...)
			} else if strings.Contains(text, "/") || realpath.Lstat(p).Exists() {
				c.paths = append(c.paths, p)
			}
		}
		c.simple = append(c.simple, words)
	}
	return c
}

// takesText reports an option such as -c, -lc or -e, after which comes a program's text.
func takesText(arg string) bool {
	return len(arg) > 1 && len(arg) < 5 && arg[0] == '-' && strings.ContainsAny(arg[len(arg)-1:], "ce")
}

// split cuts shell text into commands and words, and expands their variables.
func split(text string, getenv func(string) string) (lists [][]string) {
	// A comma parts the arguments of a call, in other languages' text.
	lists = shelltext.Commands(text, " \t,")
	for _, list := range lists {
		for i, word := range list {
			list[i] = os.Expand(word, getenv)
		}
	}
	return lists
}

func (c Command) anyWord(matches func(name string) bool) bool {
	return slices.ContainsFunc(c.simple, func(words []word) bool {
		return slices.ContainsFunc(words, func(w word) bool { return w.path != "" && matches(path.Base(w.path)) })
	})
}

// hasName reports whether a word's last name is the given one.
func (c Command) hasName(name string) bool {
	return c.anyWord(func(base string) bool { return base == name })
}

func (c Command) hasPrefix(prefix string) bool {
	return c.anyWord(func(base string) bool { return strings.HasPrefix(base, prefix) })
}

// names reports whether the command line names the target of q.
func (c Command) names(q policy.Request) bool {
	if q.Path != "" {
		return slices.Contains(c.paths, q.Path)
	}
	return q.Host != "" && slices.ContainsFunc(c.simple, func(words []word) bool {
		return slices.ContainsFunc(words, func(w word) bool { return strings.Contains(w.text, q.Host) })
	})
}

// operands returns the paths given to one of the programs, if p lies in one of them.
func (c Command) operands(p string, programs ...string) []string {
	for _, words := range c.simple {
		if len(words) == 0 || !slices.Contains(programs, path.Base(words[0].text)) {
			continue
		}
		var paths []string
		for _, w := range words[1:] {
			if w.path != "" {
				paths = append(paths, w.path)
			}
		}
		if slices.ContainsFunc(paths, func(operand string) bool { return policy.Within(p, operand) }) {
			return paths
		}
	}
	return nil
}

// destination returns where mv or ln is to put p. The broker names only the first end that it denies.
func (c Command) destination(p string) string {
	paths := c.operands(p, "mv", "ln")
	if len(paths) < 2 || !slices.Contains(paths[:len(paths)-1], p) {
		return ""
	}
	to := paths[len(paths)-1]
	if info, err := os.Stat(to); err == nil && info.IsDir() {
		return path.Join(realpath.Of(to), path.Base(p))
	}
	return to
}

// newWorktree returns the directory that git worktree add is to make, or "".
func (c Command) newWorktree() string {
	for _, words := range c.simple {
		if len(words) < 4 || path.Base(words[0].text) != "git" || words[1].text != "worktree" || words[2].text != "add" {
			continue
		}
		for i := 3; i < len(words); i++ {
			if words[i].path != "" && !slices.Contains([]string{"-b", "-B", "--reason"}, words[i-1].text) {
				return words[i].path
			}
		}
	}
	return ""
}
