// Package signals receives the helper's signals, and says which came from the terminal.
package signals

import "syscall"

// Received is one signal.
type Received struct {
	Signal syscall.Signal
	// FromTerminal is set if the kernel sent it, which it does to a whole process group.
	FromTerminal bool
}
