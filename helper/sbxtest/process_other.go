//go:build !unix

package sbxtest

import (
	"os"
	"syscall"
)

// SysProcAttr changes nothing here, where Users returns only the current user.
func (User) SysProcAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

func writeProgram(path string, data []byte) error { return os.WriteFile(path, data, 0o755) }
