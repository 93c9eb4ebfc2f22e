//go:build unix

package pool

import "syscall"

// ownSession keeps a helper and its command from the host's terminal.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
