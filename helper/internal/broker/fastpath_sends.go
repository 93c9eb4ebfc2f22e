//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/seccomp"
)

// The filter cannot tell a UDP socket from another, so the sends on all of them come
// here. One that the broker makes costs a copy, and shows sbx's process id to a
// receiver with SO_PASSCRED (unix(7)). It may be continued only if no other thread
// can put a UDP socket in its descriptor's place meanwhile.

// sendingSocket is socketAt for a send. It gives errContinue where that is safe.
func (h *socketHandler) sendingSocket() (socket, error) {
	// This comes first: a thread that has ended since could have swapped the socket.
	alone := h.ownsDescriptors()
	s, err := h.socketAt(h.caller.IntArg(0))
	if err == nil && alone && s.reachesOnlyPeer() {
		err = errContinue
	}
	return s, err
}

// ownsDescriptors reports whether the caller, which is waiting, is the only thread with its descriptor table.
func (h *socketHandler) ownsDescriptors() bool {
	const oneThread = 3 // a directory's own two links, and one for each thread
	var st unix.Stat_t
	err := unix.Fstatat(h.caller.Proc.Dir, strconv.Itoa(int(h.caller.TID))+"/task", &st, 0)
	return err == nil && st.Nlink == oneThread && !h.udp.sharedTables.Load()
}

// clone comes here with a namespace, or with CLONE_FILES for a new process. Its flags are in a register.
func (h *processHandler) clone(flags int) error {
	if flags&seccomp.Namespaces != 0 {
		return h.refuse()
	}
	h.udp.sharedTables.Store(true)
	return errContinue
}
