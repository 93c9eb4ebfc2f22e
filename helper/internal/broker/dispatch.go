//go:build linux && (amd64 || arm64)

package broker

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/seccomp"
)

// handler is one row of the tables below. Each maps a form of a call onto the most
// general one. H is all that the row can reach.
type handler[H any] struct {
	// calls are names of system calls, separated by spaces. An architecture may lack some.
	calls  string
	repeat repeatability
	handle func(H, *args) (int, error)
}

// repeatability says whether a call may be carried out again after it has succeeded.
type repeatability bool

const (
	once       repeatability = false
	idempotent repeatability = true
)

// handlerTable has the rows by the number of their call.
type handlerTable []*handler[*worker]

// handlers is built by the first worker, while the command starts.
var handlers = sync.OnceValue(func() handlerTable {
	byName := make(map[string]*handler[*worker], 128)
	register(byName, fileCalls, func(w *worker) *fileHandler { return &w.files })
	register(byName, socketCalls, func(w *worker) *socketHandler { return &w.sockets })
	register(byName, processCalls, func(w *worker) *processHandler { return &w.processes })
	register(byName, nestCalls, func(w *worker) *nestHandler { return &w.nest })
	table := make(handlerTable, seccomp.Native().Len())
	for nr := range table {
		table[nr] = byName[seccomp.Native().Name(int32(nr))]
	}
	return table
})

func register[H any](byName map[string]*handler[*worker], rows []handler[H], part func(*worker) H) {
	for i := range rows {
		row := &rows[i]
		handle := func(w *worker, a *args) (int, error) { return row.handle(part(w), a) }
		bound := &handler[*worker]{row.calls, row.repeat, handle}
		for name := range strings.FieldsSeq(row.calls) {
			byName[name] = bound
		}
	}
}

var unknownCall = handler[*worker]{handle: func(*worker, *args) (int, error) { return 0, unix.ENOSYS }}

func (t handlerTable) of(nr int32) *handler[*worker] {
	if nr < 0 || int(nr) >= len(t) || t[nr] == nil {
		return &unknownCall
	}
	return t[nr]
}

// args are a call's registers, which the caller can no longer change.
type args [6]uint64

// intArg is an argument that the kernel reads as a C int.
func (a *args) intArg(i int) int { return int(int32(a[i])) }

// cwd, at and opened name a file by the arguments from the i-th on: by a path, by a
// directory and a path, or by a descriptor.
func (a *args) cwd(i int) name       { return name{unix.AT_FDCWD, a[i]} }
func (a *args) at(i int) name        { return name{a.intArg(i), a[i+1]} }
func (a *args) opened(i int) subject { return subject{dir: a.intArg(i), opened: true} }

var fileCalls = []handler[*fileHandler]{
	{"open", once, func(h *fileHandler, a *args) (int, error) {
		return h.openat(a.cwd(0), a.intArg(1), uint32(a[2]))
	}},
	{"openat", once, func(h *fileHandler, a *args) (int, error) {
		return h.openat(a.at(0), a.intArg(2), uint32(a[3]))
	}},
	{"openat2", once, func(h *fileHandler, a *args) (int, error) {
		return h.openat2(a.at(0), a[2], a[3])
	}},
	{"creat", once, func(h *fileHandler, a *args) (int, error) {
		return h.openat(a.cwd(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, uint32(a[1]))
	}},
	{"truncate", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.truncate(a.cwd(0), int64(a[1]))
	}},
	{"mkdir", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.mkdir(a.cwd(0), uint32(a[1]))
	}},
	{"mkdirat", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.mkdir(a.at(0), uint32(a[2]))
	}},
	{"mknod", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.mknodat(a.cwd(0), uint32(a[1]))
	}},
	{"mknodat", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.mknodat(a.at(0), uint32(a[2]))
	}},
	{"symlink", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.symlink(a[0], a.cwd(1))
	}},
	{"symlinkat", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.symlink(a[0], a.at(1))
	}},
	{"link", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.link(a.cwd(0), a.cwd(1), 0)
	}},
	{"linkat", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.link(a.at(0), a.at(2), a.intArg(4))
	}},
	{"unlink", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.unlink(a.cwd(0), 0)
	}},
	{"rmdir", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.unlink(a.cwd(0), unix.AT_REMOVEDIR)
	}},
	{"unlinkat", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.unlink(a.at(0), a.intArg(2))
	}},
	{"rename", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.rename(a.cwd(0), a.cwd(1), 0)
	}},
	{"renameat", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.rename(a.at(0), a.at(2), 0)
	}},
	{"renameat2", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.rename(a.at(0), a.at(2), uint(uint32(a[4])))
	}},
	{"chmod", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.chmod(subject{name: a.cwd(0)}, uint32(a[1]))
	}},
	{"fchmod", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.chmod(a.opened(0), uint32(a[1]))
	}},
	{"fchmodat", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.chmod(subject{name: a.at(0)}, uint32(a[2]))
	}},
	{"fchmodat2", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.chmod(subject{name: a.at(0), flags: a.intArg(3)}, uint32(a[2]))
	}},
	{"chown", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.chown(subject{name: a.cwd(0)}, a.intArg(1), a.intArg(2))
	}},
	{"lchown", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.chown(subject{name: a.cwd(0), flags: unix.AT_SYMLINK_NOFOLLOW}, a.intArg(1), a.intArg(2))
	}},
	{"fchown", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.chown(a.opened(0), a.intArg(1), a.intArg(2))
	}},
	{"fchownat", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.chown(subject{name: a.at(0), flags: a.intArg(4)}, a.intArg(2), a.intArg(3))
	}},
	{"utime", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.utime(a.cwd(0), a[1])
	}},
	{"utimes", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.utimes(a.cwd(0), a[1])
	}},
	{"futimesat", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.utimes(a.at(0), a[2])
	}},
	{"utimensat", idempotent, func(h *fileHandler, a *args) (int, error) {
		return 0, h.utimensat(a.at(0), a[2], a.intArg(3))
	}},
	{"setxattr", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.setxattr(subject{name: a.cwd(0)})
	}},
	{"lsetxattr", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.setxattr(subject{name: a.cwd(0), flags: unix.AT_SYMLINK_NOFOLLOW})
	}},
	{"fsetxattr", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.setxattr(a.opened(0))
	}},
	{"removexattr", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.removexattr(subject{name: a.cwd(0)})
	}},
	{"lremovexattr", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.removexattr(subject{name: a.cwd(0), flags: unix.AT_SYMLINK_NOFOLLOW})
	}},
	{"fremovexattr", once, func(h *fileHandler, a *args) (int, error) {
		return 0, h.removexattr(a.opened(0))
	}},
}

var socketCalls = []handler[*socketHandler]{
	{"socket", once, func(h *socketHandler, a *args) (int, error) {
		return h.socket(a.intArg(0), a.intArg(1), a.intArg(2))
	}},
	{"socketpair", once, func(h *socketHandler, a *args) (int, error) {
		return 0, h.socketpair(a.intArg(1), a.intArg(2), a[3])
	}},
	{"bind", once, func(h *socketHandler, a *args) (int, error) {
		return 0, h.bind(a.intArg(0), a[1], a.intArg(2))
	}},
	{"listen", once, func(h *socketHandler, a *args) (int, error) {
		return 0, h.listen(a.intArg(0), a.intArg(1))
	}},
	{"connect", once, func(h *socketHandler, a *args) (int, error) {
		return 0, h.connect(a.intArg(0), a[1], a.intArg(2))
	}},
	{"setsockopt", once, func(h *socketHandler, _ *args) (int, error) {
		return 0, h.reusePort()
	}},
	{"sendto", once, func(h *socketHandler, _ *args) (int, error) {
		return h.sendto()
	}},
	{"sendmsg", once, func(h *socketHandler, _ *args) (int, error) {
		return h.sendmsg()
	}},
	{"sendmmsg", once, func(h *socketHandler, _ *args) (int, error) {
		return h.sendmmsg()
	}},
}

var processCalls = []handler[*processHandler]{
	{"clone", idempotent, func(h *processHandler, a *args) (int, error) {
		return 0, h.clone(a.intArg(0))
	}},
	{refusedCalls, once, func(h *processHandler, _ *args) (int, error) {
		return 0, h.refuse()
	}},
	{"write", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.writeError(vector{a[1], a[2]})
	}},
	{"writev", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.writeErrorVectors(a[1], a[2])
	}},
	{"ioctl", once, func(h *processHandler, a *args) (int, error) {
		return h.ioctl(a.intArg(0), uint32(a[1]))
	}},
	{"prlimit64 sched_setaffinity", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.continueInside(a.intArg(0))
	}},
	{"sched_setscheduler sched_setparam sched_setattr", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.continueInside(a.intArg(0))
	}},
	{"setpriority ioprio_set", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.continueInside(a.intArg(1))
	}},
	{"execve", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.exec(subject{name: a.cwd(0)}, a[1])
	}},
	{"execveat", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.exec(subject{name: a.at(0), flags: a.intArg(4)}, a[2])
	}},
	{"kill", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.kill(a.intArg(0), unix.Signal(a.intArg(1)))
	}},
	{"tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.continueInside(a.intArg(0))
	}},
	{"pidfd_send_signal", once, func(h *processHandler, _ *args) (int, error) {
		return 0, h.signalPidfd()
	}},
	{"fcntl", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.fcntl(a.intArg(0), a.intArg(1))
	}},
	{"shmget", once, func(h *processHandler, _ *args) (int, error) {
		return h.ipcGet(ipcMemory, 2)
	}},
	{"semget", once, func(h *processHandler, _ *args) (int, error) {
		return h.ipcGet(ipcSemaphores, 2)
	}},
	{"msgget", once, func(h *processHandler, _ *args) (int, error) {
		return h.ipcGet(ipcQueue, 1)
	}},
	{"shmat", once, func(h *processHandler, _ *args) (int, error) {
		return 0, h.ipcUse(ipcMemory, false)
	}},
	{"semop semtimedop", once, func(h *processHandler, _ *args) (int, error) {
		return 0, h.ipcUse(ipcSemaphores, false)
	}},
	{"msgsnd msgrcv", once, func(h *processHandler, _ *args) (int, error) {
		return 0, h.ipcUse(ipcQueue, false)
	}},
	{"shmctl", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.ipcUse(ipcMemory, a.intArg(1) == unix.IPC_RMID)
	}},
	{"semctl", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.ipcUse(ipcSemaphores, a.intArg(2) == unix.IPC_RMID)
	}},
	{"msgctl", once, func(h *processHandler, a *args) (int, error) {
		return 0, h.ipcUse(ipcQueue, a.intArg(1) == unix.IPC_RMID)
	}},
}

var nestCalls = []handler[*nestHandler]{
	{"prctl", once, func(h *nestHandler, _ *args) (int, error) {
		return h.prctl()
	}},
	{"landlock_add_rule", once, func(h *nestHandler, _ *args) (int, error) {
		return 0, h.addRule()
	}},
	{"landlock_restrict_self", once, func(h *nestHandler, a *args) (int, error) {
		if a[2] == seccomp.NestPrctl {
			return 0, h.enter(a[5])
		}
		return 0, h.restrictSelf(a.intArg(0))
	}},
}
