//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

// Device numbers, as stat gives them.
const (
	deviceTTY  = 5<<8 | 0
	devicePtmx = 5<<8 | 2
)

// terminals are the pseudo-terminals that the command made. The floor keeps
// /dev/pts closed, since the user's other terminals are there too. See pts(4).
//
// The broker opens with O_NOCTTY, so one of them becomes a controlling terminal only
// by TIOCSCTTY. Opening one by name for reading alone is left to the floor, and fails.
type terminals struct {
	mu sync.Mutex
	// pinned holds each one's file by device number. The kernel reuses numbers,
	// but unlinks the file first.
	pinned map[uint64]madeFile
}

// madeFile is a pinned file, and who made it.
type madeFile struct {
	fd int
	by *layer
}

// recordTerminal pins the other end of a new terminal.
func (h *fileHandler) recordTerminal(master int) error {
	fd, err := h.caller.Hold(peerOf(master, unix.O_PATH))
	if err != nil {
		return err
	}
	st, err := fstat(fd)
	if err != nil {
		return err
	}
	h.caller.Disown(fd)
	t := h.terminals
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, ok := t.pinned[st.Rdev]; ok {
		_ = unix.Close(old.fd)
	} else if t.pinned == nil {
		t.pinned = map[uint64]madeFile{}
	}
	t.pinned[st.Rdev] = madeFile{fd, h.judge.layer}
	return nil
}

func peerOf(master, flags int) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, uintptr(flags|unix.O_CLOEXEC|unix.O_NOCTTY))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// maker returns nil for any file but a terminal that the command made.
func (t *terminals) maker(st *unix.Stat_t) *layer {
	if kind(st) != unix.S_IFCHR {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if made, ok := t.pinned[st.Rdev]; ok {
		if own, err := fstat(made.fd); err == nil && own.Nlink > 0 && identify(&own) == identify(st) {
			return made.by
		}
	}
	return nil
}

// terminal opens the devices that mean something else to each opener.
func (o opening) terminal(f *file) (fd int, handled bool, err error) {
	switch f.stat.Rdev {
	case devicePtmx:
		if err = o.judge.may(policy.Request{Op: policy.Write, Path: "/dev/ptmx"}); err != nil {
			return -1, true, err
		}
		if fd, err = o.again(f); err == nil {
			err = o.recordTerminal(fd)
		}
	case deviceTTY:
		if err = o.mayOpen(f); err == nil {
			fd, err = o.controllingTerminal(f)
		}
	default:
		return -1, false, nil
	}
	return fd, true, err
}

// controllingTerminal opens /dev/tty as the caller would.
func (o opening) controllingTerminal(tty *file) (int, error) {
	device := proc.Terminal(int(o.caller.TID))
	if device != 0 && device == proc.Terminal(unix.Getpid()) {
		return o.again(tty)
	}
	own, err := o.paths.fileAt(unix.AT_FDCWD, "/dev/pts/"+strconv.Itoa(int(unix.Minor(device))), false)
	if err != nil || own.stat.Rdev != device || o.terminals.maker(&own.stat) == nil {
		return -1, unix.ENXIO
	}
	return o.again(&own)
}
