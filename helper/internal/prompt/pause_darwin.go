package prompt

import (
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

const getTermios, flushAndSetTermios = unix.TIOCGETA, unix.TIOCSETAF

// pauseTree vouches for nothing: here no question comes after the start.
func pauseTree(*proc.Tree) (resume func() (still bool)) { return func() bool { return false } }
