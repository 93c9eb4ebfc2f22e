//go:build linux && (amd64 || arm64)

package seccomp

import "golang.org/x/sys/unix"

// The tables are plain data, which the linker lays out: building them with
// helper functions would cost time at every start.

type (
	when = []test
	is   = []uint32
)

const (
	setID    = unix.S_ISUID | unix.S_ISGID
	creating = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	changing = unix.O_ACCMODE | unix.O_TRUNC | creating

	whyPath   = "with O_PATH the kernel ignores the other flags, and nothing is opened"
	whyMode3  = "access mode 3 opens a file for ioctl alone, which Landlock does not see"
	whySetID  = "a setuid or setgid file would lend the user's identity to others, so the broker leaves the bit off"
	whyChange = "the broker adds the writes that Landlock cannot express"
	whyList   = "listing directories is allowed everywhere"
	whyRead   = "Landlock cannot express what is hidden"
)

var zero = is{0}

var fileRules = []rule{
	{calls: "open", when: when{{arg: 1, mask: unix.O_PATH, values: zero, not: true}}, do: allow, why: whyPath},
	{calls: "openat", when: when{{arg: 2, mask: unix.O_PATH, values: zero, not: true}}, do: allow, why: whyPath},
	{calls: "open", off: TrapReads, when: when{{arg: 1, mask: changing, values: zero}}, do: allow, why: "Landlock judges reads"},
	{calls: "openat", off: TrapReads, when: when{{arg: 2, mask: changing, values: zero}}, do: allow, why: "Landlock judges reads"},
	{calls: "open", on: TrapReads, when: when{{arg: 1, mask: changing | unix.O_DIRECTORY, values: is{unix.O_DIRECTORY}}}, do: allow, why: whyList},
	{calls: "openat", on: TrapReads, when: when{{arg: 2, mask: changing | unix.O_DIRECTORY, values: is{unix.O_DIRECTORY}}}, do: allow, why: whyList},
	{calls: "open", when: when{{arg: 1, mask: unix.O_ACCMODE, values: is{3}}}, do: errno | action(unix.EACCES), why: whyMode3},
	{calls: "openat", when: when{{arg: 2, mask: unix.O_ACCMODE, values: is{3}}}, do: errno | action(unix.EACCES), why: whyMode3},
	{calls: "open", when: when{{arg: 1, mask: creating, values: zero, not: true}, {arg: 2, mask: setID, values: zero, not: true}}, do: notify, why: whySetID},
	{calls: "openat", when: when{{arg: 2, mask: creating, values: zero, not: true}, {arg: 3, mask: setID, values: zero, not: true}}, do: notify, why: whySetID},
	{calls: "creat mknod", when: when{{arg: 1, mask: setID, values: zero, not: true}}, do: notify, why: whySetID},
	{calls: "mknodat", when: when{{arg: 2, mask: setID, values: zero, not: true}}, do: notify, why: whySetID},
	{calls: "open openat", on: TrapReads, do: notify, why: whyRead},
	{calls: writeCalls, on: TrapWrites, do: notify, why: whyChange},
	{calls: writeCalls, off: TrapWrites, do: allow, why: "Landlock expresses all that may be written"},
	{calls: "openat2", on: NoBroker, do: unsupported, why: "its flags are in memory; callers fall back to openat"},
	{calls: "openat2", do: notify, why: "its flags are in memory, so the broker opens the file"},

	{calls: metadataCalls, on: TrapMetadata, do: notify, why: "Landlock does not see metadata"},
	{calls: "chmod fchmod", off: TrapMetadata, when: when{{arg: 1, mask: setID, values: zero, not: true}}, do: notify, why: whySetID},
	{calls: "fchmodat fchmodat2", off: TrapMetadata, when: when{{arg: 2, mask: setID, values: zero, not: true}}, do: notify, why: whySetID},
	{calls: metadataCalls, off: TrapMetadata, do: allow, why: "metadata is waived"},
	{calls: "setxattrat removexattrat file_setattr", do: unsupported, why: "callers fall back to the older metadata calls"},

	{calls: "execve execveat", on: TrapExec, do: notify, why: "the policy judges or logs programs"},
	{calls: "execve execveat", off: TrapExec, do: allow, why: "Landlock judges the file, and no_new_privs disarms setuid"},
}

const (
	writeCalls = "open openat creat truncate mkdir mkdirat mknod mknodat rmdir unlink unlinkat " +
		"rename renameat renameat2 link linkat symlink symlinkat"
	metadataCalls = "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat " +
		"setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
)

// Requests that x/sys does not name.
const (
	FIOASYNC     = 0x5452
	fioSetOwn    = 0x8901
	fibmapSize   = 0x2
	fsFiemap     = 0xc020660b
	procmapQuery = 0xc0686611
	pagemapScan  = 0xc0606610

	f2fsRelease       = 0x8008f512 // F2FS_IOC_RELEASE_COMPRESS_BLOCKS
	f2fsReserve       = 0x8008f513
	bcachefsReinherit = 0x8008bc40

	ioctlType = 0xff00
	ioctlWay  = 0xc0000000
	ioctlGets = 0x80000000
)

// ioctlRules list what is allowed, since each file system has requests of its
// own that change a file through a read-only descriptor.
var ioctlRules = []rule{
	{calls: "ioctl", when: when{{arg: 1, values: is{unix.TIOCSTI, unix.TIOCLINUX}}}, do: refuse,
		why: "queued keystrokes would reach the user's shell after sbx exits"},
	{calls: "ioctl", when: when{{arg: 1, values: is{unix.TIOCCONS, unix.TIOCSETD, unix.TIOCVHANGUP}}}, do: refuse,
		why: "they take the terminal from its other users, or load a kernel module"},
	{calls: "ioctl", when: when{{arg: 1, values: is{unix.TIOCGPTPEER}}}, do: notify,
		why: "Landlock keeps /dev/pts closed, so the broker opens a terminal's other end"},
	{calls: "ioctl", on: TrapOwners, when: when{{arg: 1, values: is{FIOASYNC}}}, do: notify,
		why: "on a terminal it signals the whole foreground group"},
	{calls: "ioctl", on: TrapOwners, when: when{{arg: 1, values: is{fioSetOwn, unix.SIOCSPGRP}}}, do: refuse,
		why: "they aim signals at a process whose id is in memory"},
	{calls: "ioctl", when: when{{arg: 1, mask: ioctlType, values: is{'T' << 8, 0x89 << 8}}}, do: allow,
		why: "terminals, descriptors and sockets; changing an interface needs a capability"},
	{calls: "ioctl", when: when{{arg: 1, values: is{unix.FS_IOC_SET_ENCRYPTION_POLICY, f2fsRelease, f2fsReserve, bcachefsReinherit}}}, do: errno | action(unix.ENOTTY),
		why: "numbered like getters, they change a file through a read-only descriptor"},
	{calls: "ioctl", on: GPU, when: when{{arg: 1, mask: ^uint32(0xff), values: is{'K' << 8}}}, do: errno | action(unix.ENOTTY),
		why: "the console's keyboard shares its letter with AMD compute, whose requests have a size"},
	{calls: "ioctl", when: when{{arg: 1, mask: ioctlWay, values: is{ioctlGets}}}, do: allow, why: "getters"},
	{calls: "ioctl", when: when{{arg: 1, values: is{unix.FICLONE, unix.FICLONERANGE}}}, do: allow,
		why: "a clone needs a descriptor that is open for writing"},
	{calls: "ioctl", when: when{{arg: 1, values: is{fibmapSize, fsFiemap, procmapQuery, pagemapScan}}}, do: allow,
		why: "getters that also take an argument"},
	{calls: "ioctl", on: GPU, when: when{{arg: 1, mask: ioctlType, values: is{'d' << 8, 'F' << 8, 'K' << 8, 'm' << 8, 'G' << 8, 'b' << 8, '>' << 8, 0}}}, do: allow,
		why: "DRM, NVIDIA and its unified memory, AMD compute, WSL's GPU, and their buffers and fences"},
	{calls: "ioctl", do: errno | action(unix.ENOTTY), why: "it could change a file's flags, layout or file system"},
}

const (
	socketType = 0xf
	whyKept    = "the broker can only bind or connect a socket that it made"
)

var (
	ipFamilies    = is{unix.AF_INET, unix.AF_INET6}
	openProtocols = is{0, unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6}
	unixFamily    = is{unix.AF_UNIX}
	paired        = is{unix.SOCK_STREAM, unix.SOCK_SEQPACKET}
	unavailable   = errno | action(unix.ENOPROTOOPT)
)

var socketRules = []rule{
	{calls: "socket socketpair", on: NoBroker | OpenSockets, when: when{{arg: 0, values: unixFamily}}, do: allow, why: "sockets is waived"},
	{calls: "socket", on: NoBroker, when: when{{arg: 0, values: unixFamily}}, do: refuse, why: "nothing would judge what it connects to"},
	{calls: "socket", on: NoPidfdGetfd, when: when{{arg: 0, values: unixFamily}}, do: notify, why: whyKept},
	{calls: "socket", on: NoPidfdGetfd, when: when{{arg: 0, values: is{unix.AF_NETLINK}}, {arg: 2, values: is{unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG}}}, do: notify,
		why: whyKept},
	{calls: "socket socketpair", when: when{{arg: 0, values: unixFamily}, {arg: 1, mask: socketType, values: paired}}, do: allow,
		why: "it reaches only its peer, and the broker judges connect"},
	{calls: "socket socketpair", when: when{{arg: 0, values: unixFamily}}, do: notify,
		why: "a datagram socket can send to any path, so the broker gives SEQPACKET"},
	{calls: "socketpair", do: errno | action(unix.EOPNOTSUPP), why: "other families have no pairs worth the risk"},
	{calls: "socket", when: when{{arg: 0, values: is{unix.AF_NETLINK}}, {arg: 2, values: is{unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG}}}, do: allow,
		why: "it lists interfaces and sockets; a change needs a capability"},
	{calls: "socket", when: when{{arg: 0, values: is{unix.AF_NETLINK}}}, do: errno | action(unix.EPROTONOSUPPORT),
		why: "some netlink protocols reach other processes"},
	{calls: "socket", when: when{{arg: 0, values: ipFamilies, not: true}}, do: errno | action(unix.EAFNOSUPPORT),
		why: "vsock, packet, Bluetooth and the rest lead around the policy"},
	{calls: "socket", on: NoIPSockets, do: refuse, why: "the caller's seccomp profile refuses IP sockets"},
	{calls: "socket", when: when{{arg: 1, mask: socketType, values: is{unix.SOCK_STREAM, unix.SOCK_DGRAM}, not: true}}, do: refuse,
		why: "raw and SCTP sockets have ways out of their own"},
	{calls: "socket", on: NoBroker | OpenNetwork, when: when{{arg: 2, values: openProtocols}}, do: allow, why: "the network is open"},
	{calls: "socket", on: OpenNetwork, when: when{{arg: 2, values: openProtocols}}, do: notify,
		why: "the network is open, but an inner sandbox's may not be"},
	{calls: "socket", when: when{{arg: 2, values: is{0, unix.IPPROTO_TCP, unix.IPPROTO_UDP}}}, do: notify,
		why: "the broker pins it to loopback"},
	{calls: "socket", do: errno | action(unix.EPROTONOSUPPORT), why: "MPTCP opens further connections by itself, and ping leaves the machine"},
	{calls: "bind connect listen", on: NoBroker, do: allow, why: "only a socket that may reach anything can be made, or a pair, which stays connected"},
	{calls: "bind connect listen", do: notify, why: "the address is in memory, and the broker records whose listener it is"},

	{calls: "sendto sendmmsg", off: OpenNetwork, when: when{{arg: 3, mask: unix.MSG_FASTOPEN, values: zero, not: true}}, do: errno | action(unix.EOPNOTSUPP),
		why: "Fast Open connects without connect"},
	{calls: "sendmsg", off: OpenNetwork, when: when{{arg: 2, mask: unix.MSG_FASTOPEN, values: zero, not: true}}, do: errno | action(unix.EOPNOTSUPP),
		why: "Fast Open connects without connect"},
	{calls: "sendto", on: TrapSends, when: when{{arg: 4, values: zero}, {arg: 4, high: true, values: zero}}, do: allow, why: "it has no address"},
	{calls: "sendto sendmsg sendmmsg", on: TrapSends, do: notify, why: "a datagram may go to the command's own ports, and a scope id or packet info would lift the pin to loopback"},
	{calls: "sendto sendmsg sendmmsg", off: TrapSends, do: allow, why: "a socket is connected, mute, or allowed to reach anything"},

	{calls: "setsockopt", off: NoBroker, when: when{{arg: 1, values: is{unix.SOL_SOCKET}}, {arg: 2, values: is{unix.SO_REUSEPORT}}}, do: notify,
		why: "from then on the broker has to look for outside listeners on the same port"},
	{calls: "setsockopt", off: OpenNetwork, when: when{{arg: 1, values: is{unix.SOL_SOCKET}}, {arg: 2, values: is{
		unix.SO_ATTACH_FILTER, unix.SO_ATTACH_BPF, unix.SO_DETACH_FILTER, unix.SO_LOCK_FILTER,
	}}}, do: unavailable, why: "the broker's own filter shields a UDP socket while a disconnect lifts its pin"},
	{calls: "setsockopt", off: OpenNetwork, when: when{{arg: 1, values: is{unix.SOL_TCP}}, {arg: 2, values: is{unix.TCP_FASTOPEN_CONNECT}}}, do: unavailable,
		why: "it puts the connection off until after the broker's check"},
	{calls: "setsockopt", off: OpenNetwork, when: when{{arg: 1, values: is{unix.SOL_IP}}, {arg: 2, values: is{
		unix.IP_ADD_MEMBERSHIP, unix.IP_ADD_SOURCE_MEMBERSHIP, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP, unix.IP_OPTIONS,
	}}}, do: refuse, why: "a multicast join is announced on the network, and a source route changes the destination"},
	{calls: "setsockopt", off: OpenNetwork, when: when{{arg: 1, values: is{unix.SOL_IPV6}}, {arg: 2, values: is{
		unix.IPV6_JOIN_GROUP, unix.IPV6_JOIN_ANYCAST, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP, unix.IPV6_RTHDR, unix.IPV6_2292PKTOPTIONS,
	}}}, do: refuse, why: "the same, for IPv6"},
	{calls: "setsockopt", do: allow, why: "undoing the pin to loopback needs a capability"},
}

const (
	// Namespaces are the flags of clone(2) that make one.
	Namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	ioprioProcess = 1
	whySelf       = "it acts on the caller"
	whyMark       = "the broker marks further confined processes by this limit"
	landlockCalls = "landlock_create_ruleset landlock_add_rule landlock_restrict_self"
	schedCalls    = "sched_setaffinity sched_setscheduler sched_setparam sched_setattr"
	ipcCalls      = "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl"
	signalCalls   = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal"
)

var processRules = []rule{
	{calls: "clone", on: TrapSends, when: when{{arg: 0, mask: Namespaces | unix.CLONE_FILES | unix.CLONE_THREAD, values: is{unix.CLONE_FILES}}}, do: notify,
		why: "from then on, a process with one thread may share its descriptors"},
	{calls: "clone", when: when{{arg: 0, mask: Namespaces, values: zero}}, do: allow, why: "the child inherits the sandbox"},
	{calls: "unshare", when: when{{arg: 0, mask: Namespaces | unix.CLONE_NEWTIME, values: zero}}, do: allow, why: "it only splits the caller's own tables"},
	{calls: "clone unshare setns", do: notify, why: "in a namespace, paths and ids would mean something else than to the broker"},
	{calls: "clone3", do: unsupported, why: "its flags are in memory; C libraries fall back to clone on this errno alone"},

	{calls: "prctl", when: when{{arg: 0, values: is{unix.PR_SET_DUMPABLE}}, {arg: 1, values: zero}}, do: succeed,
		why: "the broker could no longer read the caller's arguments"},
	{calls: "prctl", when: when{{arg: 0, values: is{NestPrctl}}}, do: notify, why: "an inner sbx hands its policy to the broker"},
	{calls: "prctl", do: allow, why: whySelf},
	{calls: "seccomp", when: when{{arg: 0, values: is{unix.SECCOMP_SET_MODE_FILTER}}, {arg: 1, mask: unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, values: zero, not: true}}, do: refuse,
		why: "if the broker died, a listener of the command's own could let its calls through"},
	{calls: "seccomp", do: allow, why: "a further filter only narrows"},
	{calls: landlockCalls, on: NoBroker, do: allow, why: "a further ruleset only narrows"},
	{calls: "landlock_create_ruleset", on: NoPidfdGetfd, when: when{{arg: 2, values: zero, not: true}}, do: unsupported,
		why: "the broker could not keep a program's own ruleset, so the program must not count on one"},
	{calls: "landlock_create_ruleset", do: allow, why: "it confines nothing yet"},
	{calls: "landlock_add_rule landlock_restrict_self", do: notify, why: "the broker must not give back what a program gave up"},

	{calls: "prlimit64", when: when{{arg: 2, values: zero}, {arg: 2, high: true, values: zero}}, do: allow, why: "it only reads"},
	{calls: "prlimit64", when: when{{arg: 1, values: is{unix.RLIMIT_LOCKS}}}, do: refuse, why: whyMark},
	{calls: "setrlimit", when: when{{arg: 0, values: is{unix.RLIMIT_LOCKS}}}, do: refuse, why: whyMark},
	{calls: "prlimit64 " + schedCalls, when: when{{arg: 0, values: zero}}, do: allow, why: whySelf},
	{calls: "setrlimit", do: allow, why: whySelf},
	{calls: "setpriority", when: when{{arg: 0, values: is{unix.PRIO_PROCESS}, not: true}}, do: refuse, why: "a group or user has processes outside"},
	{calls: "ioprio_set", when: when{{arg: 0, values: is{ioprioProcess}, not: true}}, do: refuse, why: "a group or user has processes outside"},
	{calls: "setpriority ioprio_set", when: when{{arg: 1, values: zero}}, do: allow, why: whySelf},
	{calls: "prlimit64 setpriority ioprio_set " + schedCalls + " " + ipcCalls, on: NoBroker | OpenProcesses, do: allow, why: "processes is waived"},
	{calls: "prlimit64 setpriority ioprio_set " + schedCalls, do: notify, why: "Landlock does not keep these inside"},

	{calls: signalCalls, on: TrapSignals, do: notify, why: "this Landlock does not keep signals inside"},
	{calls: signalCalls, off: TrapSignals, do: allow, why: "Landlock keeps signals inside"},
	{calls: "fcntl", on: TrapOwners, when: when{{arg: 1, values: is{unix.F_SETOWN, unix.F_SETOWN_EX}}}, do: notify, why: "it aims signals at a process"},
	{calls: "fcntl", on: TrapOwners, when: when{{arg: 1, values: is{unix.F_SETFL}}, {arg: 2, mask: unix.O_ASYNC, values: zero, not: true}}, do: notify,
		why: "on a terminal it signals the whole foreground group"},
	{calls: "fcntl", do: allow, why: "it acts on a descriptor that the caller holds"},

	{calls: ipcCalls, do: notify,
		why: "System V objects are shared by the whole machine; the broker allows the sandbox's own"},
}
