//go:build linux && (amd64 || arm64)

package broker

import (
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// truncate is never continued: Landlock does not see it before ABI 3.
func (h *fileHandler) truncate(n name, length int64) error {
	if length < 0 {
		return unix.EINVAL
	}
	path, err := h.caller.ReadPath(n.addr)
	if err != nil {
		return err
	}
	f, err := h.paths.fileAt(n.dir, path, true)
	switch {
	case err != nil:
		return err
	case kind(&f.stat) == unix.S_IFDIR:
		return unix.EISDIR
	case kind(&f.stat) != unix.S_IFREG:
		return unix.EINVAL
	}
	q := policy.Request{Op: policy.Write, Path: f.path, Own: f.isMemfd(), OwnEntry: h.isAnonymous(&f)}
	writing := opening{fileHandler: h, flags: unix.O_WRONLY}
	owns := func(s *sandbox) bool { return writing.isStream(s, &f.stat) }
	if err := h.judge.mayOwning(q, owns); err != nil {
		return err
	}
	// The kernel would apply the broker's RLIMIT_FSIZE: see getrlimit(2).
	var limit unix.Rlimit
	grows := length > f.stat.Size
	if grows && unix.Prlimit(int(h.caller.TID), unix.RLIMIT_FSIZE, nil, &limit) == nil && uint64(length) > limit.Cur {
		h.reply.raise(unix.SIGXFSZ)
		return unix.EFBIG
	}
	if err := h.unshareToWrite(&f); err != nil {
		return err
	}
	h.recordWrite(&f)
	return h.actor.do(func() error { return unix.Truncate(linkTo(f.fd), length) })
}
