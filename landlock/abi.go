package landlock

// These are all the kernel versions that sbx tells apart. It asks the kernel for its
// Landlock ABI and never for its release, since distributions backport. Each constant
// is the first ABI that has the feature: see VERSIONS in landlock(7).
const (
	ABIFiles    = 1 // Linux 5.13: rights on files
	ABIRefer    = 2 // 5.19: renames and links between directories
	ABITruncate = 3 // 6.2: truncation counts as a write
	ABITCP      = 4 // 6.7: rights to bind and connect
	ABIIoctl    = 5 // 6.10: ioctls on devices
	ABIScopes   = 6 // 6.12: signals and abstract sockets stay inside
	ABIUnix     = 9 // 7.1: a right to reach a unix socket by its path

	// Two fixes cannot be probed for, so an ABI that is known to have each stands in for it.

	// ABIReliableReplies has commit cce436aafc2a. Without it, a signal can make seccomp
	// drop the broker's answer and repeat the call.
	ABIReliableReplies = 8 // 7.0
	// ABIScopedOwners keeps a file's signals inside. Kernels such as 6.12.100 let one
	// reach the whole of the caller's process group.
	ABIScopedOwners = 11 // 7.3

	// These features are not Landlock's, and sbx probes for them. A build that imitates
	// an older kernel goes by the first ABI whose every kernel has them.

	ABIWaitKillable = 2 // 5.19: SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	ABISyncWakeUp   = 4 // 6.6: SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	ABIThreadPidfds = 5 // 6.9: PIDFD_THREAD
)
