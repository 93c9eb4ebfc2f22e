//go:build unix

package helper

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openChannel takes the descriptor for the outcome, and keeps it from the command.
func openChannel(number string) (*os.File, error) {
	fd, err := strconv.ParseInt(number, 10, 32)
	if err != nil || fd < 3 {
		return nil, fmt.Errorf("%s %.40q: name an open descriptor above 2", flagOutcome, number)
	}
	// One that is closed on exec was not inherited: Go's runtime has opened it.
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	mode, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 || mode&unix.O_ACCMODE == unix.O_RDONLY {
		return nil, fmt.Errorf("%s %d is not open for writing: let the helper inherit it", flagOutcome, fd)
	}
	unix.CloseOnExec(int(fd))
	return os.NewFile(uintptr(fd), flagOutcome), nil
}
