//go:build unix

package helper

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// NewChannel connects this process to a helper. Unlike a pipe, a socket cannot
// be opened again by way of /proc.
func NewChannel() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // macOS has no SOCK_CLOEXEC
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	_ = syscall.SetNonblock(pair[0], true) // it is open; now Close and deadlines interrupt a read
	return os.NewFile(uintptr(pair[0]), "channel"), os.NewFile(uintptr(pair[1]), "channel"), nil
}

// HangUp ends what is sent from one end of a channel, even if another process has that end too.
func HangUp(end *os.File) {
	if raw, err := end.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_WR) }) // it may be closed
	}
}

// ownSession keeps a helper and its command from the host's terminal.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// divert puts a pipe behind one of this process's streams, and returns its other end.
func divert(stream *os.File) (output *os.File, restore func(), _ error) {
	fd := int(stream.Fd())
	saved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, nil, err
	}
	output, input, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer input.Close()
	return output, func() {
		_ = unix.Dup2(saved, fd) // both are open
		_ = unix.Close(saved)
	}, unix.Dup2(int(input.Fd()), fd)
}
