// Package inbox receives the helper's signals, and says which came from the terminal.
package inbox

import "syscall"

// Arrival is one signal.
type Arrival struct {
	Signal syscall.Signal
	// FromTerminal is set if the kernel sent it, which it does to a whole process group.
	FromTerminal bool
}
