//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"io"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/mask"
)

// maskedRead returns the reason for which a denied open gets a masked copy, if it does.
// Each of the caller's policies has to allow the read or mask it.
func (o opening) maskedRead(f *file, refusal error) (_ policy.Cause, ok bool) {
	denied, ok := errors.AsType[*denial](refusal)
	if !ok || !denied.decision.Masked || kind(&f.stat) != unix.S_IFREG {
		return policy.NoCause, false
	}
	status, err := o.caller.Status()
	hidden := func(r *policy.Resolved) bool {
		d := r.Decide(denied.request)
		return !d.Allowed && !d.CopyFor(status.Name())
	}
	return denied.decision.Why.Cause, err == nil && !o.judge.layer.anyPolicy(hidden)
}

// openMasked returns a descriptor of a masked copy of the file at p. The real
// file is opened as any other is, so that its mode and the caller's own rulesets count.
func (o opening) openMasked(p place, f *file, cause policy.Cause) (int, error) {
	if err := o.caller.StillWaiting(); err != nil {
		return -1, err
	}
	real, err := o.perform(p.dir, p.name, unix.O_RDONLY|unix.O_NONBLOCK, unix.RESOLVE_NO_SYMLINKS, &f.stat)
	if err == unix.ELOOP || err == unix.ENOENT {
		return -1, errAgain
	} else if err != nil {
		return -1, err
	}
	if now, err := fstat(real); err != nil || kind(&now) != unix.S_IFREG {
		return -1, errAgain
	}
	text, err := io.ReadAll(io.LimitReader(descriptor(real), mask.MaxSize+1))
	if err != nil {
		return -1, err
	}
	content := mask.Copy(f.path, string(text))
	if cause == policy.GitToken {
		content = mask.GitConfig(string(text))
	}
	copied, err := o.caller.Hold(unix.MemfdCreate("sbx-masked", unix.MFD_CLOEXEC))
	if err != nil {
		return -1, err
	}
	if n, err := unix.Write(copied, []byte(content)); err != nil || n < len(content) {
		return -1, unix.ENOMEM
	}
	// Caches tell by these that the file has not changed.
	_ = unix.Fchmod(copied, f.stat.Mode&0o666|0o400)
	_ = unix.UtimesNanoAt(copied, "", []unix.Timespec{f.stat.Atim, f.stat.Mtim}, unix.AT_EMPTY_PATH)
	// memfd_create(2) opens for writing too, and the caller has to get the flags that it asked for.
	flags := o.flags&^(unix.O_NOFOLLOW|unix.O_CREAT|unix.O_DIRECT) | unix.O_CLOEXEC
	return o.caller.Hold(unix.Openat(o.caller.Proc.OwnFDs, strconv.Itoa(copied), flags, 0))
}

// descriptor reads a file without owning it, as an os.File would.
type descriptor int

func (fd descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}
