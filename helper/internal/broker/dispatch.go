//go:build linux && (amd64 || arm64)

package broker

import (
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/seccomp"
)

// name is a path in the caller's memory, and the descriptor that it starts from.
type name struct {
	dir  int
	addr uint64
}

// cwd and at read a name from the arguments, starting with the i-th.
func (c *call) cwd(i int) name { return name{unix.AT_FDCWD, c.Args[i]} }
func (c *call) at(i int) name  { return name{c.int(i), c.Args[i+1]} }

// dispatch maps each form of a call onto the most general one.
func (c *call) dispatch(call string) (int, error) {
	a := &c.Args
	const nofollow = unix.AT_SYMLINK_NOFOLLOW
	switch call {
	case "open":
		return c.open(c.cwd(0), c.int(1), uint32(a[2]))
	case "openat":
		return c.open(c.at(0), c.int(2), uint32(a[3]))
	case "creat":
		return c.open(c.cwd(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, uint32(a[1]))
	case "truncate":
		return 0, c.truncate(c.cwd(0), int64(a[1]))

	case "mkdir":
		return 0, c.mkdir(c.cwd(0), uint32(a[1]))
	case "mkdirat":
		return 0, c.mkdir(c.at(0), uint32(a[2]))
	case "mknod":
		return 0, c.mknod(c.cwd(0), uint32(a[1]))
	case "mknodat":
		return 0, c.mknod(c.at(0), uint32(a[2]))
	case "symlink":
		return 0, c.symlink(a[0], c.cwd(1))
	case "symlinkat":
		return 0, c.symlink(a[0], c.at(1))
	case "link":
		return 0, c.link(c.cwd(0), c.cwd(1), 0)
	case "linkat":
		return 0, c.link(c.at(0), c.at(2), c.int(4))
	case "unlink":
		return 0, c.unlink(c.cwd(0), 0)
	case "rmdir":
		return 0, c.unlink(c.cwd(0), unix.AT_REMOVEDIR)
	case "unlinkat":
		return 0, c.unlink(c.at(0), c.int(2))
	case "rename":
		return 0, c.rename(c.cwd(0), c.cwd(1), 0)
	case "renameat":
		return 0, c.rename(c.at(0), c.at(2), 0)
	case "renameat2":
		return 0, c.rename(c.at(0), c.at(2), uint(uint32(a[4])))

	case "chmod":
		return 0, c.chmod(subject{name: c.cwd(0)}, uint32(a[1]))
	case "fchmod":
		return 0, c.chmod(c.opened(0), uint32(a[1]))
	case "fchmodat":
		return 0, c.chmod(subject{name: c.at(0)}, uint32(a[2]))
	case "fchmodat2":
		return 0, c.chmod(subject{name: c.at(0), flags: c.int(3)}, uint32(a[2]))
	case "chown":
		return 0, c.chown(subject{name: c.cwd(0)}, c.int(1), c.int(2))
	case "lchown":
		return 0, c.chown(subject{name: c.cwd(0), flags: nofollow}, c.int(1), c.int(2))
	case "fchown":
		return 0, c.chown(c.opened(0), c.int(1), c.int(2))
	case "fchownat":
		return 0, c.chown(subject{name: c.at(0), flags: c.int(4)}, c.int(2), c.int(3))
	case "utime":
		return 0, c.utime(c.cwd(0), a[1])
	case "utimes":
		return 0, c.utimes(c.cwd(0), a[1])
	case "futimesat":
		return 0, c.utimes(c.at(0), a[2])
	case "utimensat":
		return 0, c.utimensat(c.at(0), a[2], c.int(3))
	case "setxattr":
		return 0, c.setxattr(subject{name: c.cwd(0)})
	case "lsetxattr":
		return 0, c.setxattr(subject{name: c.cwd(0), flags: nofollow})
	case "fsetxattr":
		return 0, c.setxattr(c.opened(0))
	case "removexattr":
		return 0, c.removexattr(subject{name: c.cwd(0)})
	case "lremovexattr":
		return 0, c.removexattr(subject{name: c.cwd(0), flags: nofollow})
	case "fremovexattr":
		return 0, c.removexattr(c.opened(0))

	case "socket":
		return c.socket(c.int(0), c.int(1), c.int(2))
	case "socketpair":
		return 0, c.socketpair(c.int(1), c.int(2), a[3])
	case "bind":
		return 0, c.bind(c.int(0), a[1], c.int(2))
	case "listen":
		return 0, c.listen(c.int(0), c.int(1))
	case "connect":
		return 0, c.connect(c.int(0), a[1], c.int(2))
	case "setsockopt":
		return 0, c.reusePort()
	case "sendto":
		return c.sendto()
	case "sendmsg":
		return c.sendmsg()
	case "sendmmsg":
		return c.sendmmsg()

	case "ioctl":
		return c.ioctl(c.int(0), uint32(a[1]))
	case "prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr":
		return 0, c.continueInside(c.int(0))
	case "setpriority", "ioprio_set":
		return 0, c.continueInside(c.int(1))

	case "prctl":
		return c.knock()
	case "landlock_add_rule":
		return 0, c.addRule()
	case "landlock_restrict_self":
		if a[2] == seccomp.Knock {
			return 0, c.enter(a[5])
		}
		return 0, c.restrictSelf(c.int(0))
	case "execve":
		return 0, c.exec(subject{name: c.cwd(0)}, a[1])
	case "execveat":
		return 0, c.exec(subject{name: c.at(0), flags: c.int(4)}, a[2])
	case "kill":
		return 0, c.kill(c.int(0), unix.Signal(c.int(1)))
	case "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo":
		return 0, c.continueInside(c.int(0))
	case "pidfd_send_signal":
		return 0, c.signalPidfd()
	case "fcntl":
		return 0, c.fcntl(c.int(0), c.int(1))

	case "shmget":
		return c.ipcGet(ipcMemory, 2)
	case "semget":
		return c.ipcGet(ipcSemaphores, 2)
	case "msgget":
		return c.ipcGet(ipcQueue, 1)
	case "shmat":
		return 0, c.ipcUse(ipcMemory, false)
	case "semop", "semtimedop":
		return 0, c.ipcUse(ipcSemaphores, false)
	case "msgsnd", "msgrcv":
		return 0, c.ipcUse(ipcQueue, false)
	case "shmctl":
		return 0, c.ipcUse(ipcMemory, c.int(1) == unix.IPC_RMID)
	case "semctl":
		return 0, c.ipcUse(ipcSemaphores, c.int(2) == unix.IPC_RMID)
	case "msgctl":
		return 0, c.ipcUse(ipcQueue, c.int(1) == unix.IPC_RMID)
	}
	return 0, unix.ENOSYS
}
