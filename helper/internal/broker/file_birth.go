//go:build linux && (amd64 || arm64)

package broker

import "golang.org/x/sys/unix"

// fileClock reads the clock that stamps files, which lags the exact one by up to a tick.
func fileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // cannot fail
	return now.Nano()
}

// birthOf returns when a pinned file was made, or 0 if its file system does not say. See statx(2).
func birthOf(fd int) int64 {
	var st unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}

// isAnonymous reports a file of this run's time that has no name left, as tmpfile(3)
// makes. No record of entries can speak for it.
func (h *fileHandler) isAnonymous(f *file) bool { return f.nameless() && birthOf(f.fd) >= h.began }
