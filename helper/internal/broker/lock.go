//go:build linux && (amd64 || arm64)

package broker

import (
	"sync"

	"golang.org/x/sys/unix"
)

// pathLock keeps what the broker has checked true until it has acted. There is one,
// pathMu, and these are all of its rules.
//
// A pinned directory can be renamed, and its entries then fall under other rules. The
// floor leaves every rename to the broker, so holding the lock from reading a path
// to the act is enough to keep the command from doing that.
//
//	shared     making or removing a name, linking, and changing metadata;
//	           binding an IP socket, listening on a unix socket, and
//	           looking up the listener that a TCP connection would reach
//	exclusive  renaming, and moving a pre-granted directory into place;
//	           binding a unix socket to a path, which changes the working directory;
//	           changing the umask, which all threads share;
//	           listening on an IP socket, the first step of SO_REUSEPORT, and
//	           disconnecting a UDP socket, which lifts its pin for a moment;
//	           removing what a sandbox has left
//	none       opening or truncating a file that exists, connecting, and sending
//
// So it also guards the umask, the working directory, tcpSockets.sharing and
// grants.pregranted.
//
// It is not reentrant. Nothing that the command can keep waiting, such as opening a
// FIFO, may happen under it, and no Monitor is called. It is taken before any
// other lock of this package but a thread's turn in replays, which a call has
// from start to end.
//
// Each method returns the matching unlock: defer pathMu.rlock()().
type pathLock struct {
	mu sync.RWMutex
	// umask is the process's.
	umask int
	// deep is forgotten after whatever may have been a rename.
	deep deepDir
}

const unknownUmask = -1

func (l *pathLock) rlock() (unlock func()) {
	l.mu.RLock()
	return l.mu.RUnlock
}

func (l *pathLock) lock() (unlock func()) {
	l.mu.Lock()
	return func() {
		l.deep.moves.Add(1)
		l.mu.Unlock()
	}
}

// rlockWithUmask is rlock for an act that makes a file. The kernel has to apply
// the caller's umask itself, because a default ACL overrides it: see umask(2).
func (l *pathLock) rlockWithUmask(umask int) (unlock func()) {
	l.mu.RLock()
	if l.umask == umask {
		return l.mu.RUnlock
	}
	l.mu.RUnlock()
	return l.lockWithUmask(umask)
}

func (l *pathLock) lockWithUmask(umask int) (unlock func()) {
	l.mu.Lock()
	l.umask = umask
	unix.Umask(umask)
	return l.mu.Unlock
}
