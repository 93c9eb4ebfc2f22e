//go:build linux && (amd64 || arm64)

package broker

// Kernel is what the broker has to do without on older kernels and restricted
// hosts. No guarantee depends on any of it. The versions are in package landlock.
type Kernel struct {
	// NoWaitKillable is set if a signal can cancel a call that the broker has received,
	// for lack of SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. See compat_replay.go.
	NoWaitKillable bool
	// MayLoseReply is set if a signal that comes just before an answer may still
	// cancel the call, unless its thread has woken since it was received. See
	// replier.serveKillable.
	MayLoseReply bool
	// NoPidfdGetfd is set where pidfd_getfd(2) is refused, as by Docker's default
	// profile. See compat_sockets.go.
	NoPidfdGetfd bool
	// ThreadPidfds is set if pidfd_open(2) knows PIDFD_THREAD. See caller.Thread.DupFD.
	ThreadPidfds bool
	// WakesInPlace is set if the listener may know SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP.
	// See fastpath_workers.go.
	WakesInPlace bool
}
