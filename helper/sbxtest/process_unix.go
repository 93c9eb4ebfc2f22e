//go:build unix

package sbxtest

import (
	"os"
	"syscall"
)

// SysProcAttr makes a command run as the user.
func (u User) SysProcAttr() *syscall.SysProcAttr {
	if u.UID == os.Getuid() {
		return &syscall.SysProcAttr{}
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}}
}

// writeProgram keeps parallel tests from forking while the file is open: their
// copy of the descriptor would make running it fail with ETXTBSY.
func writeProgram(path string, data []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, data, 0o755)
}
