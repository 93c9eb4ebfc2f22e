//go:build linux && (amd64 || arm64)

package seccomp

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// This file says what the filter has to answer, as plain conditions that use
// nothing of the table or its compiler. A change of the table is made here too.

const (
	allowed    = unix.SECCOMP_RET_ALLOW
	brokered   = unix.SECCOMP_RET_USER_NOTIF
	killed     = unix.SECCOMP_RET_KILL_PROCESS
	testPass   = 0x1122334455667788
	testHelper = 4241
)

func fails(e unix.Errno) uint32 { return unix.SECCOMP_RET_ERRNO | uint32(e) }

func among[T comparable](v T, set ...T) bool { return slices.Contains(set, v) }

func choose(condition bool, yes, no uint32) uint32 {
	if condition {
		return yes
	}
	return no
}

// attempt is one call under one set of features.
type attempt struct {
	name     string
	args     [6]uint64
	features Feature
}

func (c attempt) has(f Feature) bool { return c.features&f != 0 }

// int is an argument as the kernel reads an int.
func (c attempt) int(i int) uint32 { return uint32(c.args[i]) }

func (c attempt) trappedBy(f Feature) uint32 { return choose(c.has(f), brokered, allowed) }

func (c attempt) expected() uint32 {
	verdict := c.withBroker()
	switch {
	case verdict != brokered:
		return verdict
	case c.has(NoBroker):
		return choose(c.needsNoBroker(), allowed, fails(unix.EPERM))
	}
	return choose(c.has(Nested), allowed, brokered)
}

// needsNoBroker picks from the brokered calls those that pass where there is none.
func (c attempt) needsNoBroker() bool {
	switch {
	case among(c.name, "socket", "socketpair"):
		return c.int(0) == unix.AF_UNIX && c.has(OpenSockets) || among(c.int(0), unix.AF_INET, unix.AF_INET6) && c.has(OpenNetwork)
	case among(c.name[:3], "shm", "sem", "msg", "sch", "prl"), among(c.name, "setpriority", "ioprio_set"):
		return c.has(OpenProcesses)
	}
	return among(c.name, "bind", "connect", "listen", "setsockopt")
}

func (c attempt) withBroker() uint32 {
	eperm := fails(unix.EPERM)
	setID := func(i int) bool { return c.int(i)&0o6000 != 0 }
	switch c.name {
	case "open":
		return c.open(c.int(1), setID(2))
	case "openat":
		return c.open(c.int(2), setID(3))
	case "openat2":
		return choose(c.has(NoBroker), fails(unix.ENOSYS), brokered)
	case "creat", "mknod":
		return choose(setID(1), brokered, c.trappedBy(TrapWrites))
	case "mknodat":
		return choose(setID(2), brokered, c.trappedBy(TrapWrites))
	case "truncate", "mkdir", "mkdirat", "rmdir", "unlink", "unlinkat", "rename", "renameat", "renameat2", "link", "linkat", "symlink", "symlinkat":
		return c.trappedBy(TrapWrites)
	case "chmod", "fchmod":
		return choose(setID(1), brokered, c.trappedBy(TrapMetadata))
	case "fchmodat", "fchmodat2":
		return choose(setID(2), brokered, c.trappedBy(TrapMetadata))
	case "chown", "fchown", "lchown", "fchownat", "utime", "utimes", "futimesat", "utimensat",
		"setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr":
		return c.trappedBy(TrapMetadata)
	case "execve", "execveat":
		return choose(c.name == "execve" && c.args[5] == testPass, allowed, c.trappedBy(TrapExec))
	case "ioctl":
		return c.ioctl(c.int(1))

	case "socket", "socketpair":
		return c.socket(c.int(0), c.int(1)&^(unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK), c.int(2))
	case "bind", "connect", "listen":
		return brokered
	case "sendto":
		return c.send(c.int(3), c.args[4] != 0)
	case "sendmmsg":
		return c.send(c.int(3), true)
	case "sendmsg":
		return c.send(c.int(2), true)
	case "setsockopt":
		return c.setsockopt(c.int(1), c.int(2))

	case "clone": // its low byte is the exit signal, so CLONE_NEWTIME is not among its flags
		sharesTable := c.int(0)&(unix.CLONE_FILES|unix.CLONE_THREAD) == unix.CLONE_FILES
		return choose(c.int(0)&0x7e020000 != 0, brokered, choose(sharesTable, c.trappedBy(TrapSends), allowed))
	case "unshare":
		return choose(c.int(0)&0x7e020080 != 0, brokered, allowed)
	case "prctl":
		return choose(c.int(0) == unix.PR_SET_DUMPABLE && c.int(1) == 0, fails(0), choose(c.int(0) == NestPrctl, brokered, allowed))
	case "landlock_create_ruleset":
		return choose(c.int(2) != 0 && c.has(NoPidfdGetfd) && !c.has(NoBroker), fails(unix.ENOSYS), allowed)
	case "landlock_add_rule", "landlock_restrict_self":
		return choose(c.has(NoBroker) || c.name == "landlock_restrict_self" && c.args[5] == testPass, allowed, brokered)
	case "setrlimit":
		return choose(c.int(0) == unix.RLIMIT_LOCKS, eperm, allowed)
	case "seccomp":
		return choose(c.int(0) == unix.SECCOMP_SET_MODE_FILTER && c.int(1)&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER != 0, eperm, allowed)
	case "prlimit64":
		return choose(c.int(1) == unix.RLIMIT_LOCKS && c.args[2] != 0, eperm, choose(c.int(0) == 0 || c.args[2] == 0, allowed, brokered))
	case "sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr":
		return choose(c.int(0) == 0, allowed, brokered)
	case "setpriority":
		return choose(c.int(0) != unix.PRIO_PROCESS, eperm, choose(c.int(1) == 0, allowed, brokered))
	case "ioprio_set":
		return choose(c.int(0) != 1, eperm, choose(c.int(1) == 0, allowed, brokered))
	case "write", "writev":
		return choose(c.int(0) == 2 && !c.has(NoBroker), brokered, allowed)
	case "kill":
		isOlder := c.int(0) != 0 && c.int(0) <= testHelper && c.int(1) != 0
		return choose(isOlder && !c.has(NoBroker), brokered, c.trappedBy(TrapSignals))
	case "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal":
		return c.trappedBy(TrapSignals)
	case "fcntl":
		aims := among(c.int(1), unix.F_SETOWN, unix.F_SETOWN_EX) || c.int(1) == unix.F_SETFL && c.int(2)&unix.O_ASYNC != 0
		return choose(aims, c.trappedBy(TrapOwners), allowed)
	case "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget", "msgsnd", "msgrcv", "msgctl":
		return brokered

	case "mount", "umount2", "pivot_root", "chroot", "setns", "open_tree", "open_tree_attr", "move_mount", "mount_setattr",
		"fsopen", "fsconfig", "fsmount", "fspick", "open_by_handle_at", "fanotify_init", "fanotify_mark",
		"keyctl", "add_key", "request_key", "mq_open", "mq_unlink", "bpf", "perf_event_open", "userfaultfd", "syslog", "lookup_dcookie",
		"init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "reboot", "swapon", "swapoff", "acct",
		"quotactl", "quotactl_fd", "settimeofday", "clock_settime", "sethostname", "setdomainname", "vhangup", "iopl", "ioperm",
		"lsm_set_self_attr", "process_mrelease":
		return brokered
	case "", "clone3", "io_uring_setup", "io_uring_enter", "io_uring_register", "setxattrat", "removexattrat", "file_setattr",
		"uselib", "_sysctl", "create_module", "get_kernel_syms", "query_module", "nfsservctl", "getpmsg", "putpmsg",
		"afs_syscall", "tuxcall", "security", "vserver", "epoll_ctl_old", "epoll_wait_old", "arch_specific_syscall":
		return fails(unix.ENOSYS)
	}
	// The time64 calls exist on 32-bit CPUs alone.
	return choose(strings.HasSuffix(c.name, "time64"), fails(unix.ENOSYS), allowed)
}

func (c attempt) open(flags uint32, setID bool) uint32 {
	creates := flags&unix.O_CREAT != 0 || flags&0o20000000 != 0
	switch {
	case flags&unix.O_PATH != 0:
		return allowed
	case flags&3 == 3:
		return fails(unix.EACCES)
	case creates && setID:
		return brokered
	case creates, flags&3 != unix.O_RDONLY, flags&unix.O_TRUNC != 0:
		return c.trappedBy(TrapWrites | TrapReads)
	case flags&unix.O_DIRECTORY != 0:
		return allowed
	}
	return c.trappedBy(TrapReads)
}

func (c attempt) ioctl(request uint32) uint32 {
	kind := request >> 8 & 0xff
	switch {
	case among(request, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCCONS, unix.TIOCSETD, unix.TIOCVHANGUP):
		return fails(unix.EPERM)
	case request == unix.TIOCGPTPEER:
		return brokered
	case request == 0x5452: // FIOASYNC
		return c.trappedBy(TrapOwners)
	case request == 0x8901, request == unix.SIOCSPGRP: // FIOSETOWN
		return choose(c.has(TrapOwners), fails(unix.EPERM), allowed)
	case among(request, 0x800c6613, 0x8008f512, 0x8008f513, 0x8008bc40), request>>8 == 'K': // false getters, and the console
		return fails(unix.ENOTTY)
	case kind == 'T', kind == 0x89, request>>30 == 2,
		among(request, unix.FICLONE, unix.FICLONERANGE, 2, 0xc020660b, 0xc0686611, 0xc0606610),
		c.has(GPU) && strings.ContainsRune("dFKmGb>\x00", rune(kind)):
		return allowed
	}
	return fails(unix.ENOTTY)
}

func (c attempt) socket(family, kind, protocol uint32) uint32 {
	switch {
	case family == unix.AF_UNIX:
		return choose(among(kind, unix.SOCK_STREAM, unix.SOCK_SEQPACKET) && (c.name == "socketpair" || !c.has(NoPidfdGetfd|NoBroker)), allowed, brokered)
	case c.name == "socketpair":
		return fails(unix.EOPNOTSUPP)
	case family == unix.AF_NETLINK:
		return choose(among(protocol, unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG), c.trappedBy(NoPidfdGetfd), fails(unix.EPROTONOSUPPORT))
	case !among(family, unix.AF_INET, unix.AF_INET6):
		return fails(unix.EAFNOSUPPORT)
	case c.has(NoIPSockets), !among(kind, unix.SOCK_STREAM, unix.SOCK_DGRAM):
		return fails(unix.EPERM)
	case among(protocol, 0, unix.IPPROTO_TCP, unix.IPPROTO_UDP):
		return brokered
	case among(protocol, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6) && c.has(OpenNetwork):
		return brokered
	}
	return fails(unix.EPROTONOSUPPORT)
}

func (c attempt) send(flags uint32, mayAddress bool) uint32 {
	if flags&unix.MSG_FASTOPEN != 0 && !c.has(OpenNetwork) {
		return fails(unix.EOPNOTSUPP)
	}
	return choose(mayAddress, c.trappedBy(TrapSends), allowed)
}

func (c attempt) setsockopt(level, option uint32) uint32 {
	switch {
	case level == unix.SOL_SOCKET && option == unix.SO_REUSEPORT:
		return brokered
	case c.has(OpenNetwork):
	case level == unix.SOL_SOCKET && among(option, unix.SO_ATTACH_FILTER, unix.SO_ATTACH_BPF, unix.SO_DETACH_FILTER, unix.SO_LOCK_FILTER),
		level == unix.SOL_TCP && option == unix.TCP_FASTOPEN_CONNECT:
		return fails(unix.ENOPROTOOPT)
	case among(level, unix.SOL_IP, unix.SOL_IPV6) && among(option, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP),
		level == unix.SOL_IP && among(option, unix.IP_ADD_MEMBERSHIP, unix.IP_ADD_SOURCE_MEMBERSHIP, unix.IP_OPTIONS),
		level == unix.SOL_IPV6 && among(option, unix.IPV6_JOIN_GROUP, unix.IPV6_JOIN_ANYCAST, unix.IPV6_RTHDR, unix.IPV6_2292PKTOPTIONS):
		return fails(unix.EPERM)
	}
	return allowed
}

// grid holds the values to try for each argument of a call, in all combinations.
type grid [6][]uint64

func upTo(n uint64) (values []uint64) {
	for v := range n {
		values = append(values, v)
	}
	return values
}

func grids() map[string]grid {
	bits := []uint64{0}
	for i := range 32 {
		bits = append(bits, 1<<i)
	}
	var flags, requests []uint64
	for access := range uint64(4) {
		for _, more := range append(bits, unix.O_TMPFILE, unix.O_PATH|unix.O_CREAT, unix.O_DIRECTORY|unix.O_TRUNC, unix.O_DIRECTORY|unix.O_CREAT) {
			flags = append(flags, access|more)
		}
	}
	for i := range uint64(256) {
		requests = append(requests, 0x5400|i, 0x40080001|i<<8)
	}
	requests = append(requests, 0x8901, unix.SIOCSPGRP, unix.SIOCGIFCONF, 1, 2, 0xc020660b, 0xc0686611, 0xc0606610, 0x30000001, 0x30000002,
		unix.FICLONE, unix.FICLONERANGE, unix.FIDEDUPERANGE, unix.FS_IOC_GETFLAGS, unix.FS_IOC_SETFLAGS, unix.FS_IOC_ENABLE_VERITY, 0x401c5820,
		0x800c6613, 0x8008f512, 0x8008f513, 0x8008bc40, 0x4b45, 0x4b49)
	modes := []uint64{0o644, 0o1777, 0o2755, 0o4755}
	ids := []uint64{0, 1, 4242, 0xffffffff}
	pointers := []uint64{0, 0x1000, 0x7f00_0000_0000}
	sockets := grid{
		{0, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK, unix.AF_PACKET, unix.AF_VSOCK, unix.AF_ALG, unix.AF_TIPC},
		{1, 2, 3, 5, 10, 1 | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK, 2 | unix.SOCK_CLOEXEC, 3 | unix.SOCK_NONBLOCK},
		{0, 1, 2, 4, 6, 17, 58, unix.IPPROTO_SCTP, unix.IPPROTO_UDPLITE, unix.IPPROTO_MPTCP},
	}
	return map[string]grid{
		"open": {1: flags, 2: modes}, "openat": {2: flags, 3: modes},
		"creat": {1: modes}, "mknod": {1: modes}, "mknodat": {2: modes},
		"chmod": {1: modes}, "fchmod": {1: modes}, "fchmodat": {2: modes}, "fchmodat2": {2: modes},
		"execve": {5: {0, testPass, testPass & 0xffffffff, testPass &^ 0xffffffff}}, "execveat": {5: {0, testPass}},
		"landlock_restrict_self": {5: {0, testPass}},
		"ioctl":                  {1: requests}, "fcntl": {1: upTo(20), 2: {0, unix.O_NONBLOCK, unix.O_ASYNC | unix.O_NONBLOCK}},
		"socket": sockets, "socketpair": sockets, "setsockopt": {1: {0, 1, 6, 17, 41}, 2: upTo(80)},
		"sendto": {3: bits, 4: pointers}, "sendmmsg": {3: bits}, "sendmsg": {2: bits},
		"clone": {append(bits, unix.CLONE_FILES|unix.CLONE_THREAD, unix.CLONE_FILES|unix.CLONE_NEWNS)}, "unshare": {bits}, "prctl": {append(upTo(70), NestPrctl), upTo(3)}, "landlock_create_ruleset": {2: upTo(3)}, "seccomp": {upTo(4), upTo(32)},
		"prlimit64": {ids, upTo(17), pointers}, "setrlimit": {upTo(17)}, "setpriority": {upTo(4), ids}, "ioprio_set": {upTo(4), ids},
		"write": {upTo(4)}, "writev": {upTo(4)}, "kill": {append(ids, testHelper), {0, 15}},
		"sched_setaffinity": {ids}, "sched_setscheduler": {ids}, "sched_setparam": {ids}, "sched_setattr": {ids},
	}
}

func (g grid) combinations() [][6]uint64 {
	all := [][6]uint64{{}}
	for i, values := range g {
		if values == nil {
			continue
		}
		var next [][6]uint64
		for _, args := range all {
			for _, args[i] = range values {
				next = append(next, args)
			}
		}
		all = next
	}
	return all
}
