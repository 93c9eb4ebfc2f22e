package gitconfig

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/shelltext"
)

// Role is what git does with a path that a setting names.
type Role uint8

const (
	// Harmless is for a setting that names nothing to run or obey.
	Harmless Role = iota
	// Include is a further config file.
	Include
	// Hooks is a directory of hooks.
	Hooks
	// Template is a directory whose hooks and config go into new repositories.
	Template
	// GitDir is a part of the repository that lies elsewhere.
	GitDir
	// Program is a program or a script.
	Program
)

// programKeys name a program, or hold shell text, whatever their subsection. A key of
// "*" stands for all of its section. They are those of git-config(1) in git 2.56, and Git LFS's.
var programKeys = []struct{ section, keys, when string }{
	{"alias", "*", "the alias is used"},
	{"browser", "cmd path", "help is shown"},
	{"core", "alternaterefscommand askpass editor fsmonitor gitproxy pager sshcommand", "nearly always"},
	{"credential", "helper", "a remote wants a login"},
	{"diff", "command external textconv", "a diff is shown"},
	{"difftool", "cmd path", "git difftool"},
	{"filter", "clean process smudge", "files are compared or checked out"},
	{"gc", "recentobjectshook", "git packs, which it does unasked"},
	{"gpg", "defaultkeycommand program", "a signature is made or shown"},
	{"guitool", "cmd", "git gui"},
	{"hook", "command", "its event comes"},
	{"imap", "tunnel", "git imap-send"},
	{"instaweb", "httpd", "git instaweb"},
	{"interactive", "difffilter", "git add -p"},
	{"lfs", "clean path smudge", "large files are moved"},
	{"man", "cmd path", "help is shown"},
	{"merge", "driver", "files are merged"},
	{"mergetool", "cmd path", "git mergetool"},
	{"pager", "*", "output goes to a terminal"},
	{"remote", "receivepack uploadpack", "a local remote is used"},
	{"sendemail", "cccmd headercmd sendmailcmd smtpserver tocmd", "git send-email"},
	{"sequence", "editor", "git rebase -i"},
	{"submodule", "update", "git submodule update"},
	{"tar", "command", "git archive"},
	{"trailer", "cmd command", "a commit gets a trailer"},
	{"uploadpack", "packobjectshook", "the repository is fetched from"},
}

// Names returns the paths in the setting that git runs or obeys. They may be relative, or
// start with ~ or %(prefix). A program that is looked up in PATH is not among them.
func (s Setting) Names() (Role, []string) {
	value := strings.TrimPrefix(s.Value, ":(optional)")
	switch {
	case value == "":
	case s.IsInclude():
		return Include, []string{value}
	case s.is("core", "hookspath"):
		return Hooks, []string{value}
	case s.is("init", "templatedir"):
		return Template, []string{value}
	case s.is("extensions", "refstorage"):
		if _, dir, _ := strings.Cut(value, "://"); dir != "" {
			return GitDir, []string{dir}
		}
	case s.Section == "remote" && strings.HasPrefix(value, "ext::"): // see git-remote-ext(1)
		return Program, scriptsIn(value[len("ext::"):], 0)
	case s.namesProgram():
		text, isShell := strings.CutPrefix(value, "!")
		if s.Section == "alias" && !isShell {
			break // it names a subcommand
		}
		scripts := scriptsIn(text, 0)
		// Some keys are taken as one path, whatever spaces it has.
		isOnePath := s.Key == "path" || s.Key == "program" || s.Key == "askpass"
		if isOnePath && strings.Contains(value, "/") {
			scripts = []string{value}
		}
		return Program, scripts
	}
	return Harmless, nil
}

func (s Setting) is(section, key string) bool { return s.Section == section && s.Key == key }

func (s Setting) namesProgram() bool {
	for _, row := range programKeys {
		if row.section == s.Section {
			return row.keys == "*" || hasWord(row.keys, s.Key)
		}
	}
	return false
}

func hasWord(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

const (
	// wrappers come before the program of a command.
	wrappers = "! { if then elif else while until do time exec command env nice nohup timeout xargs run npx uv poetry bundle pnpm"
	// interpreters run the file that their first operand names.
	interpreters = ". source sh bash dash zsh ksh fish python perl ruby node deno bun tsx php lua pwsh java"
	// maxNesting bounds the shell texts that are read inside one another.
	maxNesting = 3
)

// scriptsIn guesses which files shell text runs: each program that has a slash, and what an interpreter is given.
func scriptsIn(text string, depth int) (scripts []string) {
	// These are how such text usually says where it is.
	for _, top := range []string{"$(git rev-parse --show-toplevel)", "`git rev-parse --show-toplevel`", "${PWD}", "$PWD", "$(pwd)"} {
		text = strings.ReplaceAll(text, top, ".")
	}
	text = strings.ReplaceAll(strings.ReplaceAll(text, "${HOME}", "~"), "$HOME", "~")
	// What follows a redirection is no command.
	for _, redirection := range []string{">&", ">", "<"} {
		text = strings.ReplaceAll(text, redirection, " ")
	}
	dir := ""
	for _, words := range shelltext.Commands(text, " \t") {
		if len(words) == 2 && words[0] == "cd" {
			dir = within(dir, words[1])
		}
		for _, script := range scriptsOf(words, depth) {
			if script = within(dir, script); !strings.Contains(script, "$") {
				scripts = append(scripts, script)
			}
		}
	}
	return scripts
}

func within(dir, name string) string {
	if dir == "" || strings.IndexAny(name, "/~") == 0 {
		return name
	}
	return dir + "/" + name
}

// scriptsOf is scriptsIn for the words of one simple command.
func scriptsOf(words []string, depth int) (scripts []string) {
	interpreted := false
	for i, word := range words {
		program := path.Base(word)
		if unversioned := strings.TrimRight(program, "0123456789."); unversioned != "" {
			program = unversioned
		}
		isOption := word[0] == '-'
		takesText := interpreted && isOption && word[1:] != "" && word[1] != '-' && strings.HasSuffix(word, "c")
		switch {
		case takesText && i+1 < len(words) && depth < maxNesting:
			return append(scripts, scriptsIn(words[i+1], depth+1)...)
		case interpreted && word == "-m":
			return scripts // a module, which may lie anywhere
		case isOption, strings.Contains(word, "="), strings.Trim(word, "0123456789") == "", hasWord(wrappers, strings.TrimPrefix(word, "/usr/bin/")):
		case interpreted:
			if isCode := strings.ContainsAny(word, "(;{"); !isCode {
				scripts = append(scripts, word)
			}
			return scripts
		default:
			if strings.Contains(word, "/") {
				scripts = append(scripts, word)
			}
			if interpreted = hasWord(interpreters, program); !interpreted {
				return scripts
			}
		}
	}
	return scripts
}
