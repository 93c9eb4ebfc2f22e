//go:build amd64 || arm64

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	programs["under"] = under
	programs["probe"] = probe
}

// hosts are imitated by an outer seccomp filter, which answers one call.
var hosts = map[string]struct{ call, action uint32 }{
	"no-landlock":    {unix.SYS_LANDLOCK_CREATE_RULESET, unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	"landlock-off":   {unix.SYS_LANDLOCK_CREATE_RULESET, unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)},
	"no-rules":       {unix.SYS_LANDLOCK_ADD_RULE, unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
	"no-restrict":    {unix.SYS_LANDLOCK_RESTRICT_SELF, unix.SECCOMP_RET_ERRNO | uint32(unix.E2BIG)},
	"no-seccomp":     {unix.SYS_SECCOMP, unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	"no-namespaces":  {unix.SYS_UNSHARE, unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	"no-pidfd-getfd": {unix.SYS_PIDFD_GETFD, unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	"listener-taken": {unix.SYS_ACCT, unix.SECCOMP_RET_USER_NOTIF},
}

func under(args []string) error {
	host, ok := hosts[args[0]]
	if !ok {
		return fmt.Errorf("unknown host %q", args[0])
	}
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: host.call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: host.action},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	var flags uintptr
	if host.action == unix.SECCOMP_RET_USER_NOTIF {
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	}
	runtime.LockOSThread() // the child inherits this thread's filter
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	// This process stays, to keep the listener open.
	cmd := exec.Command(args[1], args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

func probe(args []string) error {
	act, ok := probes[args[0]]
	if !ok {
		return fmt.Errorf("unknown act %q", args[0])
	}
	return act(args[1:])
}

// onID makes an act whose argument is the id of a process or an IPC object.
func onID(act func(id int) error) func([]string) error {
	return func(args []string) error {
		id, err := strconv.Atoi(args[0])
		if err != nil {
			return err
		}
		return act(id)
	}
}

func outcome(_, _ uintptr, errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

var probes = map[string]func(args []string) error{
	// PID: these act on a process.
	"traceable": func([]string) error {
		_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0) // fails without Yama, where it is not needed
		fmt.Println("ready")
		return exec.Command("sh", "-c", "while kill -0 $PPID; do sleep 0.1; done").Run()
	},
	"ptrace":  onID(unix.PtraceSeize),
	"prlimit": onID(func(pid int) error { return unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 77, Max: 77}, nil) }),
	"renice":  onID(func(pid int) error { return unix.Setpriority(unix.PRIO_PROCESS, pid, 19) }),
	"pin": onID(func(pid int) error {
		var cpus unix.CPUSet
		return cmp.Or(unix.SchedGetaffinity(pid, &cpus), unix.SchedSetaffinity(pid, &cpus))
	}),
	"pidfd-kill": onID(func(pid int) error {
		fd, err := unix.PidfdOpen(pid, 0)
		return cmp.Or(err, unix.PidfdSendSignal(fd, unix.SIGTERM, nil, 0))
	}),

	// ipc-make SHELL-TEXT makes System V objects, and runs the text with their ids in $1, $2 and $3.
	"ipc-make": func(args []string) error {
		shm, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600)
		sem, _, semErr := unix.Syscall(unix.SYS_SEMGET, unix.IPC_PRIVATE, 1, 0o600)
		msg, _, msgErr := unix.Syscall(unix.SYS_MSGGET, unix.IPC_PRIVATE, 0o600, 0)
		defer func() {
			_, _ = unix.SysvShmCtl(shm, unix.IPC_RMID, nil)
			_, _, _ = unix.Syscall(unix.SYS_SEMCTL, sem, 0, unix.IPC_RMID)
			_, _, _ = unix.Syscall(unix.SYS_MSGCTL, msg, unix.IPC_RMID, 0)
		}()
		if err := cmp.Or(err, outcome(0, 0, semErr), outcome(0, 0, msgErr)); err != nil {
			return err
		}
		cmd := exec.Command("sh", "-c", args[0], "sh", fmt.Sprint(shm), fmt.Sprint(sem), fmt.Sprint(msg))
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	},
	"shmat": onID(func(id int) error {
		_, err := unix.SysvShmAttach(id, 0, 0)
		return err
	}),
	"semop": onID(func(id int) error {
		raise := [3]int16{0, 1, 0}
		return outcome(unix.Syscall(unix.SYS_SEMOP, uintptr(id), uintptr(unsafe.Pointer(&raise)), 1))
	}),
	"msgsnd": onID(func(id int) error {
		message := [2]int64{1, 0}
		return outcome(unix.Syscall6(unix.SYS_MSGSND, uintptr(id), uintptr(unsafe.Pointer(&message)), 8, 0, 0, 0))
	}),

	// PATH: these act on a file.
	"truncate": func(args []string) error { return unix.Truncate(args[0], 0) },
	"setxattr": func(args []string) error { return unix.Setxattr(args[0], "user.test", []byte("x"), 0) },
	"rename":   func(args []string) error { return unix.Rename(args[0], args[1]) },
	"exchange": func(args []string) error {
		return unix.Renameat2(unix.AT_FDCWD, args[0], unix.AT_FDCWD, args[1], unix.RENAME_EXCHANGE)
	},
	"fchmod": func(args []string) error {
		f, err := os.Open(args[0])
		return cmp.Or(err, f.Chmod(0o777))
	},
	"create-setuid": func(args []string) error {
		_, err := unix.Open(args[0], unix.O_CREAT|unix.O_WRONLY, 0o4755)
		return err
	},

	// type pushes a key into the terminal on standard input.
	"type": func([]string) error { return unix.IoctlSetPointerInt(0, unix.TIOCSTI, '#') },
	// socketpair uses a pair as asyncio and Chromium do.
	"socketpair": func([]string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		got := make([]byte, 4)
		err = cmp.Or(unix.SetsockoptInt(pair[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1), unix.Send(pair[0], []byte("ping"), 0), unix.Shutdown(pair[0], unix.SHUT_WR))
		if err == nil {
			_, err = unix.Read(pair[1], got)
		}
		fmt.Printf("%s\n", got)
		return err
	},
}
