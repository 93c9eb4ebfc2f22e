package agents

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/autorun"
)

// PrefixName is the link that takes bare shell text as its one argument.
const PrefixName = "sbx-prefix"

// Shells have a stand-in each, named sbx-SHELL.
var Shells = []string{"sh", "bash", "zsh"}

// StandInFor returns the shell, or PrefixName, that a program name stands for, or "".
func StandInFor(program string) string {
	name := strings.TrimPrefix(filepath.Base(program), "-") // as login marks a shell
	if shell := strings.TrimPrefix(name, "sbx-"); slices.Contains(Shells, shell) {
		return shell
	} else if name == PrefixName {
		return name
	}
	return ""
}

// Shell is the command that a stand-in runs in the sandbox.
type Shell struct {
	Program   string
	Args      []string
	Workspace string
	// Dir is where to find the workspace from, if that is empty.
	Dir string
	// Env is set for the shell, as by --env.
	Env []string
	// DenyWrite adds to the deny_write of a policy that confines.
	DenyWrite []string
}

// StandIn returns the real shell for a stand-in that was started as program.
// None of args is sbx's own.
func StandIn(program string, args []string) (_ Shell, err error) {
	var shell string
	switch name := StandInFor(program); {
	case name != PrefixName:
		shell, err = findShell(name)
	case len(args) != 1:
		err = errors.New(PrefixName + " takes shell text as its one argument: quote it, or use sbx-bash -c")
	default:
		shell, err = shellFor(args[0])
		args = []string{"-c", "--", args[0]}
	}
	if err != nil {
		return Shell{}, err
	}
	if isLogin := filepath.Base(program)[0] == '-'; isLogin {
		args = slices.Insert(args, 0, "-l")
	}
	s := Shell{Program: shell, Args: args, Workspace: os.Getenv("SBX_WORKSPACE")}
	if s.Workspace != "" && !filepath.IsAbs(s.Workspace) {
		return Shell{}, fmt.Errorf("SBX_WORKSPACE is %q, which would move with each cd: give a full path", s.Workspace)
	}
	if loadsEnvFile(autorun.RecipeFor(os.Getenv(agentVariable))) {
		s.DenyWrite = []string{autorun.EnvFile}
	}
	if s.Workspace == "" {
		if s.Dir, err = startersDirectory(); err != nil {
			return Shell{}, err
		}
	}
	if isSelf(os.Getenv("SHELL")) {
		s.Env = []string{"SHELL=" + shell} // or each program that starts a shell would start a sandbox
	}
	return s, nil
}

// findShell tries the system's directories first, since PATH may lead back to sbx
// by way of a wrapper.
func findShell(name string) (string, error) {
	for _, dir := range append([]string{"/bin", "/usr/bin"}, filepath.SplitList(os.Getenv("PATH"))...) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !isSelf(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no %s to run: install it, or use another shell", name)
}

// shellFor picks the shell that an agent wrote text for: that of Claude Code's
// snapshot, or else the user's own if it is zsh, or else bash.
func shellFor(text string) (string, error) {
	name := StandInFor(os.Getenv("SHELL"))
	if _, snapshot, ok := strings.Cut(text, "/shell-snapshots/snapshot-"); ok {
		name, _, _ = strings.Cut(snapshot, "-")
	}
	if name == "zsh" {
		return findShell(name)
	}
	if shell, err := findShell("bash"); err == nil {
		return shell, nil
	}
	return findShell("sh")
}

// isSelf reports whether path leads to the running binary.
func isSelf(path string) bool {
	self, _ := os.Executable() // Stat fails without it
	own, ownErr := os.Stat(self)
	other, otherErr := os.Stat(path)
	return ownErr == nil && otherErr == nil && os.SameFile(own, other)
}
