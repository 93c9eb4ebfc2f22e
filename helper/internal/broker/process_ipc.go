//go:build linux && (amd64 || arm64)

package broker

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// System V objects are shared by the whole machine (sysvipc(7)), and Landlock does
// not see them. The broker makes them, and so knows which are the command's.

// ipcKind is a kind of System V object, by the number of its control call.
type ipcKind uintptr

const (
	ipcMemory     ipcKind = unix.SYS_SHMCTL
	ipcSemaphores ipcKind = unix.SYS_SEMCTL
	ipcQueue      ipcKind = unix.SYS_MSGCTL
)

type ipcObject struct {
	kind ipcKind
	id   int
}

// ipcObjects are the System V objects that the command has made.
type ipcObjects struct {
	mu   sync.Mutex
	made map[ipcObject]*layer
}

// ipcGet makes an object, or finds one of the command's own. All the arguments
// are numbers; the one at index flagsAt holds the flags.
func (h *processHandler) ipcGet(kind ipcKind, flagsAt int) (int, error) {
	get := func(set, unset uint64) (int, error) {
		args := h.caller.Args
		args[flagsAt] = args[flagsAt]&^unset | set
		id, _, errno := unix.Syscall(uintptr(h.caller.Nr), uintptr(args[0]), uintptr(args[1]), uintptr(args[2]))
		if errno != 0 {
			return 0, errno
		}
		return int(id), nil
	}
	h.ipc.mu.Lock()
	defer h.ipc.mu.Unlock()
	if flags := h.caller.IntArg(flagsAt); flags&unix.IPC_CREAT != 0 || h.caller.IntArg(0) == unix.IPC_PRIVATE {
		id, err := get(unix.IPC_EXCL, 0)
		if err == nil {
			if h.ipc.made == nil {
				h.ipc.made = map[ipcObject]*layer{}
			}
			h.ipc.made[ipcObject{kind, id}] = h.judge.layer
		}
		if err != unix.EEXIST || flags&unix.IPC_EXCL != 0 {
			return id, err
		}
	}
	id, err := get(0, unix.IPC_CREAT)
	if err == nil && !h.ipc.made[ipcObject{kind, id}].in(h.judge.layer.innermost()) {
		err = unix.EACCES
	}
	return id, err
}

// ipcUse lets a call on one of the command's own objects through. The id is in
// a register.
func (h *processHandler) ipcUse(kind ipcKind, removes bool) error {
	object := ipcObject{kind, h.caller.IntArg(0)}
	h.ipc.mu.Lock()
	defer h.ipc.mu.Unlock()
	l := h.judge.layer
	switch own := h.ipc.made[object].in(l.innermost()) || (!l.nested() && object.madeHere()); {
	case !own:
		return object.refusal()
	case removes:
		// The id could be another program's later.
		delete(h.ipc.made, object)
		return object.remove()
	}
	return errContinue
}

// madeHere covers memory that was removed but is still attached, and so can be
// attached again. The broker made it, so the kernel names this process. That does
// not say for which sandbox, so in an inner one attaching it gives EACCES.
func (o ipcObject) madeHere() bool {
	var desc unix.SysvShmDesc
	if o.kind != ipcMemory {
		return false
	}
	_, err := unix.SysvShmCtl(o.id, unix.IPC_STAT, &desc)
	const removed = 0o1000 // SHM_DEST; an earlier program can have had this process's id
	return err == nil && int(desc.Cpid) == unix.Getpid() && desc.Perm.Mode&removed != 0
}

// refusal tells an object that is gone from one that is someone else's:
// PostgreSQL will not start while it takes its last run's memory to be in use.
func (o ipcObject) refusal() error {
	var desc [256]byte
	if o.control(unix.IPC_STAT, unsafe.Pointer(&desc)) == unix.EINVAL {
		return unix.EINVAL
	}
	return unix.EACCES
}

func (o ipcObject) remove() error { return o.control(unix.IPC_RMID, nil) }

func (o ipcObject) control(command uintptr, arg unsafe.Pointer) error {
	var errno unix.Errno
	if o.kind == ipcSemaphores {
		_, _, errno = unix.Syscall6(uintptr(o.kind), uintptr(o.id), 0, command, uintptr(arg), 0, 0)
	} else {
		_, _, errno = unix.Syscall(uintptr(o.kind), uintptr(o.id), command, uintptr(arg))
	}
	return asError(errno)
}

func (s *ipcObjects) removeAll(of *sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for object, by := range s.made {
		if by.in(of) {
			_ = object.remove() // nothing more can be done about it
			delete(s.made, object)
		}
	}
}
