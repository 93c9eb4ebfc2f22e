package main

import (
	"os"

	"golang.org/x/sys/unix"
)

func init() {
	// kcmp compares the process's memory with itself. A kernel may be built without the call.
	probes["kcmp"] = func([]string) error {
		const kcmpVM = 1
		self := uintptr(os.Getpid())
		return outcome(unix.Syscall6(unix.SYS_KCMP, self, self, kcmpVM, 0, 0, 0))
	}
}
