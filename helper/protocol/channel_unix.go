//go:build unix

package protocol

import (
	"fmt"
	"os"
	"strconv"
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

// inherited takes the descriptor with that number, and keeps it from the command.
func inherited(flag, number string) (*os.File, error) {
	if number == "" {
		return nil, nil
	}
	fd, err := strconv.ParseInt(number, 10, 32)
	if err != nil || fd < 3 {
		return nil, fmt.Errorf("%s %.40q: name an open descriptor above 2", flag, number)
	}
	// One that is closed on exec was not inherited: Go's runtime has opened it.
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	mode, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 || mode&unix.O_ACCMODE == unix.O_RDONLY {
		return nil, fmt.Errorf("%s %d is not open for writing: let the helper inherit it", flag, fd)
	}
	unix.CloseOnExec(int(fd))
	return os.NewFile(uintptr(fd), flag), nil
}
