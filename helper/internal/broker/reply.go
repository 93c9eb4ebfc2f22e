//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/seccomp"
)

// errContinue hands a call back to the kernel, where the floor decides. The kernel
// reads the arguments anew, so a handler may return it only if the floor would
// safely judge whatever they have become: see SECCOMP_USER_NOTIF_FLAG_CONTINUE in
// seccomp_unotify(2).
var errContinue = errors.New("continue the call")

// replier gets a call's result to its caller. compat_replay.go has what older
// kernels need for that.
type replier struct {
	caller   *caller.Thread
	listener seccomp.Listener
	kernel   *Kernel
	replays  *replays
	dummyFD  int
	// afterAnswer, if set, is run after the answer. Only serveOnce looks at it.
	afterAnswer func()
}

// answer reports whether the caller was still there.
func (r *replier) answer(value int, err error) bool {
	if errors.Is(err, errContinue) {
		return r.listener.Continue(r.caller.ID) == nil
	}
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok && err != nil {
		errno = unix.EIO
	}
	return r.listener.Answer(r.caller.ID, int64(value), errno) == nil
}

func asError(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
