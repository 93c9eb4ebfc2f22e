//go:build linux && (amd64 || arm64)

package caller

import (
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

// Status reads proc_pid_status(5), once for each call.
func (t *Thread) Status() (_ proc.Fields, err error) {
	if t.CachedStatus == "" {
		t.CachedStatus, err = proc.Status(int(t.TID))
	}
	return t.CachedStatus, err
}

// Umask returns the caller's umask.
func (t *Thread) Umask() (int, error) {
	status, err := t.Status()
	return int(status.Bits("Umask", 8)), err
}

// PID returns the id of the caller's process.
func (t *Thread) PID() (int, error) {
	status, err := t.Status()
	return status.Int("Tgid"), err
}

// HasSignal reports whether a set of signals in the caller's status, such as SigCgt, has signal.
func (t *Thread) HasSignal(set string, signal unix.Signal) bool {
	status, _ := t.Status()
	return signal > 0 && status.Bits(set, 16)>>(signal-1)&1 != 0
}
