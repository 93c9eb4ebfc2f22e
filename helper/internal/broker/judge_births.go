//go:build linux && (amd64 || arm64)

package broker

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// births tells what a sandbox has made from what was there before it. It goes by the
// birth time of statx(2), since the kernel makes most directories without the broker.
type births struct {
	start time.Time
	// ticked is set once the clock that stamps files has passed start.
	ticked atomic.Bool
	// adopted holds the inodes of the pre-granted directories that mkdir has put in place.
	adopted sync.Map
}

// awaitTick comes before a mkdir. Files are stamped by a clock that lags by up to a
// jiffy (see time(7)), so a directory of the run's first moment would seem older than the run.
func (b *births) awaitTick() {
	const longestJiffy = 10 * time.Millisecond
	for !b.ticked.Load() {
		var now unix.Timespec
		err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
		if setBack := time.Since(b.start) > 10*longestJiffy; err != nil || setBack || now.Nano() > b.start.UnixNano() {
			b.ticked.Store(true)
		} else {
			time.Sleep(longestJiffy / 50)
		}
	}
}

// adopt counts an older directory as made by the sandbox.
func (b *births) adopt(dir int) {
	if st, err := fstat(dir); err == nil {
		b.adopted.Store(identify(&st), true)
	}
}

// isNew reports whether path is absent, or has been made since the start.
func (b *births) isNew(path string) bool {
	var st unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME|unix.STATX_CTIME|unix.STATX_INO, &st); err != nil {
		return err == unix.ENOENT
	}
	if _, ok := b.adopted.Load(inode{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}); ok {
		return true
	}
	if st.Mask&unix.STATX_BTIME == 0 {
		// As on NFS. The last change is the nearest thing, and may be kept in whole seconds.
		return st.Ctime.Sec >= b.start.Unix()
	}
	return time.Unix(st.Btime.Sec, int64(st.Btime.Nsec)).After(b.start)
}

// decide asks the sandbox's policy. It looks for the age of a directory only where the answer depends on it.
func (s *sandbox) decide(q policy.Request, acts bool) policy.Decision {
	d := s.entries.Decide(s.policy, q, acts)
	if d.Allowed || !q.Writes() {
		return d
	}
	if owner := s.policy.SettingsOwner(q.Path); owner != "" && s.births.isNew(owner) {
		q.NewOwner = true
		return s.entries.Decide(s.policy, q, acts)
	}
	return d
}
