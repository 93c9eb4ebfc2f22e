//go:build linux && (amd64 || arm64)

package seccomp

// refusedRules are the calls that have no place in a build, whatever their arguments.
// The broker refuses those that it gets, so that the user is told.
var refusedRules = []rule{
	{do: notify, why: "paths would mean something else than to the broker",
		calls: "mount umount2 pivot_root chroot open_tree open_tree_attr move_mount fsopen fsconfig fsmount fspick mount_setattr"},
	{do: notify, why: "it opens a file without its path", calls: "open_by_handle_at"},
	{do: notify, why: "it hands out descriptors of files that others open", calls: "fanotify_init fanotify_mark"},
	{do: notify, why: "keyrings hold the user's secrets", calls: "keyctl add_key request_key"},
	{do: notify, why: "message queues are named across the machine", calls: "mq_open mq_unlink"},
	{do: notify, why: "it watches or changes the kernel and other processes", calls: "bpf perf_event_open syslog lookup_dcookie"},
	{do: notify, why: "it could stall the broker inside the caller's memory", calls: "userfaultfd"},
	{do: notify, why: "it loads code into the kernel", calls: "init_module finit_module delete_module kexec_load kexec_file_load"},
	{do: notify, why: "it administers the machine",
		calls: "reboot swapon swapoff acct quotactl quotactl_fd settimeofday clock_settime sethostname setdomainname vhangup iopl ioperm"},
	{do: notify, why: "it could move the caller to another security label", calls: "lsm_set_self_attr"},
	{do: notify, why: "it frees another process's memory, with no check that Landlock sees", calls: "process_mrelease"},
	{do: unsupported, why: "queued operations bypass the filter", calls: "io_uring_setup io_uring_enter io_uring_register"},
	{do: unsupported, why: "removed from the kernel, or never there",
		calls: "uselib _sysctl create_module get_kernel_syms query_module nfsservctl getpmsg putpmsg afs_syscall tuxcall security " +
			"vserver epoll_ctl_old epoll_wait_old"},
}

// harmlessRules are the calls that cannot break a guarantee, whatever their arguments.
var harmlessRules = []rule{
	{calls: "write writev", off: NoBroker, when: when{{arg: 0, values: is{2}}}, do: notify,
		why: "an error message is the only sign of a read that Landlock denied"},
	{do: allow, why: "it needs a descriptor that was opened for it",
		calls: "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice tee vmsplice " +
			"copy_file_range ftruncate fallocate readahead fadvise64 cachestat io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents " +
			"mq_timedsend mq_timedreceive mq_notify mq_getsetattr"},
	{do: allow, why: "it acts on the caller's own descriptors", calls: "close close_range dup dup2 dup3 pipe pipe2 flock"},
	{do: allow, why: "it writes out what is written already", calls: "fsync fdatasync sync syncfs sync_file_range msync"},
	{do: allow, why: "names, sizes and attributes are not secret",
		calls: "stat fstat lstat newfstatat statx statfs fstatfs ustat sysfs access faccessat faccessat2 readlink readlinkat getdents getdents64 " +
			"getxattr lgetxattr fgetxattr getxattrat listxattr llistxattr flistxattr listxattrat file_getattr name_to_handle_at " +
			"inotify_init inotify_init1 inotify_add_watch inotify_rm_watch statmount listmount listns"},
	{do: allow, why: "the broker reads the caller's working directory and umask for each call", calls: "getcwd chdir fchdir umask"},
	{do: allow, why: "it waits, or makes something to wait on",
		calls: "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 " +
			"signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime pause nanosleep clock_nanosleep sched_yield restart_syscall " +
			"futex futex_waitv futex_wake futex_wait futex_requeue wait4 waitid"},
	{do: allow, why: "it acts on the caller's own memory; a shared file mapping needs a writable descriptor",
		calls: "brk mmap munmap mremap mprotect mseal madvise mincore mlock mlock2 munlock mlockall munlockall remap_file_pages " +
			"mbind set_mempolicy get_mempolicy set_mempolicy_home_node pkey_alloc pkey_free pkey_mprotect map_shadow_stack " +
			"memfd_create memfd_secret membarrier shmdt"},
	{do: allow, why: "it acts on the caller's own signals and timers",
		calls: "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack alarm getitimer setitimer " +
			"timer_create timer_settime timer_gettime timer_getoverrun timer_delete"},
	{do: allow, why: "it acts on the caller's own threads",
		calls: "exit exit_group set_tid_address set_robust_list rseq rseq_slice_yield arch_prctl set_thread_area get_thread_area modify_ldt " +
			"personality uretprobe uprobe"},
	{do: allow, why: "the child inherits the sandbox", calls: "fork vfork"},
	{do: allow, why: "the helper finds processes by descent, not by group", calls: "setsid setpgid"},
	{do: allow, why: "without capabilities, ids cannot change and capabilities only shrink",
		calls: "setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups capset"},
	{do: allow, why: "Landlock keeps tracing inside the sandbox",
		calls: "ptrace process_vm_readv process_vm_writev process_madvise kcmp pidfd_getfd get_robust_list migrate_pages move_pages"},
	{do: allow, why: "it tells what /proc tells every user",
		calls: "getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups getpgid getpgrp getsid capget pidfd_open " +
			"getrlimit getrusage getpriority ioprio_get times sysinfo uname getcpu lsm_get_self_attr lsm_list_modules " +
			"sched_getparam sched_getscheduler sched_getattr sched_getaffinity sched_get_priority_max sched_get_priority_min sched_rr_get_interval"},
	{do: allow, why: "it reads the clock or the random pool; setting the clock needs a capability",
		calls: "time gettimeofday clock_gettime clock_getres adjtimex clock_adjtime getrandom"},
	{do: allow, why: "it uses a socket that the broker has bound or connected",
		calls: "accept accept4 recvfrom recvmsg recvmmsg shutdown getsockname getpeername getsockopt"},
}
