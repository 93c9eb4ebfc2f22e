package supervise

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/seatbelt"
)

// Command is a program to start.
type Command struct {
	Path      string
	Args, Env []string
}

// StartBare starts a command with no sandbox.
func StartBare(c Command) (int, error) {
	group, err := proc.NewGroup()
	if err != nil {
		return 0, fmt.Errorf("tie the command to the helper: %w", err)
	}
	attr := &syscall.ProcAttr{Env: c.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: group != 0, Pgid: group}}
	pid, err := syscall.ForkExec(c.Path, c.Args, attr)
	if err == syscall.ENOEXEC { // a script with no #! line, as execvp runs it
		pid, err = syscall.ForkExec("/bin/sh", slices.Concat([]string{"/bin/sh", c.Path}, c.Args[1:]), attr)
	}
	if err != nil {
		return 0, &exec.Error{Name: c.Path, Err: err}
	}
	return pid, nil
}

// cannotExecute reports whether a start failed for the program's own fault.
func cannotExecute(err error) bool {
	failed, ok := errors.AsType[*exec.Error](err)
	return ok && failed.Name != seatbelt.Executable && failed.Err != syscall.EAGAIN
}
