package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/transform"
)

// prefixName is the link that takes bare shell text as its one argument.
const prefixName = "sbx-prefix"

var shells = []string{"sh", "bash", "zsh"}

// standInFor returns the shell, or prefixName, that a program name stands for, or "".
func standInFor(program string) string {
	name := strings.TrimPrefix(filepath.Base(program), "-") // as login marks a shell
	if shell := strings.TrimPrefix(name, "sbx-"); slices.Contains(shells, shell) {
		return shell
	} else if name == prefixName {
		return name
	}
	return ""
}

// standIn runs a shell in the sandbox. None of args is sbx's own.
func (in *invocation) standIn(name string, args []string) (err error) {
	var shell string
	switch {
	case name != prefixName:
		shell, err = findShell(name)
	case len(args) != 1:
		err = errors.New(prefixName + " takes shell text as its one argument: quote it, or use sbx-bash -c")
	default:
		shell, err = shellFor(args[0])
		args = []string{"-c", "--", args[0]}
	}
	if err != nil {
		return err
	}
	if filepath.Base(os.Args[0])[0] == '-' {
		args = slices.Insert(args, 0, "-l")
	}
	flags := policyFlags{Workspace: os.Getenv("SBX_WORKSPACE")}
	if flags.Workspace != "" && !filepath.IsAbs(flags.Workspace) {
		return fmt.Errorf("SBX_WORKSPACE is %q, which would move with each cd: give a full path", flags.Workspace)
	}
	if isSelf(os.Getenv("SHELL")) {
		flags.Env = []string{"SHELL=" + shell} // or each program that starts a shell would start a sandbox
	}
	settings, err := flags.load(in)
	if err != nil {
		return err
	}
	p := settings.Policy
	if p.Confines() && len(args) > 0 {
		var tidy func()
		p.Bookkeeping, tidy = prepareBookkeeping(args[len(args)-1])
		defer tidy()
	}
	return in.finish(transform.Manager{}.Enter(transform.CommandSpec{Program: shell, Args: args}, p, flags.Workspace))
}

// findShell tries the system's folders first, since PATH may lead back to sbx
// by way of a wrapper.
func findShell(name string) (string, error) {
	for _, dir := range append([]string{"/bin", "/usr/bin"}, filepath.SplitList(os.Getenv("PATH"))...) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) && !isSelf(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no %s to run: install it, or use another shell", name)
}

// shellFor picks the shell that an agent wrote text for: that of Claude Code's
// snapshot, or else the user's own if it is zsh, or else bash.
func shellFor(text string) (string, error) {
	name := standInFor(os.Getenv("SHELL"))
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

func isSelf(path string) bool {
	self, _ := os.Executable() // Stat fails without it
	own, ownErr := os.Stat(self)
	other, otherErr := os.Stat(path)
	return ownErr == nil && otherErr == nil && os.SameFile(own, other)
}
