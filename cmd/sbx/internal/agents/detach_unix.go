//go:build unix

package agents

import (
	"os/exec"
	"syscall"
)

// detach keeps an interactive shell from taking over the terminal.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
