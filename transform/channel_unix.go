//go:build unix

package transform

import (
	"os"
	"syscall"
)

// newChannel connects this process to the helper. Unlike a pipe, a socket
// cannot be opened again by way of /proc.
func newChannel() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // macOS has no SOCK_CLOEXEC
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	return os.NewFile(uintptr(pair[0]), "outcome"), os.NewFile(uintptr(pair[1]), "outcome"), nil
}

// hangUp ends the stream even if another process still has the helper's end.
func hangUp(theirs *os.File) {
	_ = syscall.Shutdown(int(theirs.Fd()), syscall.SHUT_WR) // it is connected
	_ = theirs.Close()
}
