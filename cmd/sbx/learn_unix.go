//go:build unix

package main

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// divertStdout makes standard output a copy of standard error, and returns the former one.
func divertStdout() (*os.File, error) {
	fd, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	if err == nil {
		err = unix.Dup2(2, 1)
	}
	if err != nil {
		return nil, fmt.Errorf("keep standard output for the proposal: %w", err)
	}
	return os.NewFile(uintptr(fd), "stdout"), nil
}
