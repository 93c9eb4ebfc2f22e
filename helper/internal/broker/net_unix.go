//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// unixSockets are those that the command has bound.
type unixSockets struct {
	mu sync.Mutex
	// files are pinned, so that their inode numbers cannot be reused.
	files    map[inode]madeFile
	abstract map[abstractName]boundSocket
	limit    int
}

// abstractName includes the kind, since each kind has names of its own.
type abstractName struct {
	name string
	kind int
}

type boundSocket struct {
	ino, cookie uint64
	by          *layer
}

// unixName returns a path, or an abstract name with its leading zero byte: see unix(7).
func (a address) unixName() (string, bool) {
	if a.family() != unix.AF_UNIX || len(a) <= 2 || len(a) > unix.SizeofSockaddrUnix {
		return "", false
	}
	if a[2] == 0 {
		return string(a[2:]), true
	}
	return unix.ByteSliceToString(a[2:]), true
}

func unixAddress(name string) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
}

func (h *socketHandler) bindUnix(s socket, a address) error {
	if name, ok := a.unixName(); ok && name[0] != 0 {
		return h.bindPath(s, name)
	}
	if errno := a.apply(unix.SYS_BIND, s.fd); errno != 0 {
		return errno
	}
	// The kernel picks the name if the caller gave none.
	bound, nameErr := nameOf(unix.SYS_GETSOCKNAME, s.fd)
	st, statErr := fstat(s.fd)
	cookie, cookieErr := s.cookie()
	if err := cmp.Or(nameErr, statErr, cookieErr); err != nil {
		return err
	}
	name, _ := bound.unixName()
	h.recordUnix(func(u *unixSockets) {
		u.abstract[abstractName{name, s.kind}] = boundSocket{st.Ino, cookie, h.judge.layer}
	})
	return nil
}

func (h *socketHandler) bindPath(s socket, spelled string) error {
	umask, err := h.caller.Umask()
	if err != nil {
		return err
	}
	defer h.pathMu.lockWithUmask(umask)()
	from, err := h.paths.start(unix.AT_FDCWD, spelled)
	if err != nil {
		return err
	}
	p, err := h.paths.parent(from, spelled)
	if err != nil {
		return err
	}
	dir, err := h.paths.pathOf(p.dir)
	if err != nil {
		return err
	}
	// Programs hand their address to their clients, so it should stay as they
	// spelled it. The kernel then looks it up again, while another run could
	// change the symlinks in /tmp. Landlock keeps the result beneath the directory
	// that was judged; where that is not enough, the spelling has to go.
	indirect := h.paths.links > 0 || slices.Contains(strings.Split(spelled, "/"), "..")
	deniesBeneath := func(r *policy.Resolved) bool { return r.DeniesBeneath(dir) }
	if h.paths.viaProc || (indirect && h.judge.layer.anyPolicy(deniesBeneath)) {
		from, spelled = p.dir, p.last()
	}
	reserved, err := h.caller.Hold(unix.FcntlInt(uintptr(h.caller.Proc.Dir), unix.F_DUPFD_CLOEXEC, 0)) // for recordFile
	if err != nil {
		return err
	}
	err = h.createEntryLocked(p, policy.Request{Op: policy.Move}, func() error { return h.bindBeneath(s, from, spelled, p.dir) })
	h.caller.Drop(reserved)
	if err == unix.EEXIST {
		return unix.EADDRINUSE
	} else if err != nil {
		return err
	}
	h.recordFile(s, p)
	return nil
}

func (h *socketHandler) bindBeneath(s socket, from int, name string, dir int) error {
	if from != unix.AT_FDCWD {
		if err := unix.Fchdir(from); err != nil {
			return err
		}
		defer unix.Chdir("/") //nolint:errcheck // it only lets go of the directory
	}
	return h.actor.onOwnThread(func() error {
		if err := landlock.ConfineBinds(dir); err != nil {
			return err
		}
		return asError(unixAddress(name).apply(unix.SYS_BIND, s.fd))
	})
}

// recordFile takes the file at p for the socket's own, unless another run has
// moved a host's socket there since.
func (h *socketHandler) recordFile(s socket, p place) {
	fd, err := unix.Openat(p.dir, p.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	st, err := fstat(fd)
	if err != nil || (!h.diag.UnixBoundTo(s.fd, st.Ino) && !h.refusesConnections(fd, s.kind)) {
		_ = unix.Close(fd)
		return
	}
	h.recordUnix(func(u *unixSockets) { u.files[identify(&st)] = madeFile{fd, h.judge.layer} })
}

// refusesConnections serves where the kernel reports other inode numbers than
// stat does: a socket that is being bound cannot be listening yet.
func (h *socketHandler) refusesConnections(file, kind int) bool {
	probe, err := h.caller.Hold(unix.Socket(unix.AF_UNIX, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	return err == nil && unixAddress(linkTo(file)).apply(unix.SYS_CONNECT, probe) == unix.ECONNREFUSED
}

func (h *socketHandler) recordUnix(add func(*unixSockets)) {
	u := h.unix
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.files == nil {
		u.files, u.abstract = map[inode]madeFile{}, map[abstractName]boundSocket{}
	}
	if len(u.files)+len(u.abstract) >= min(max(u.limit, pruneAt), h.caller.Proc.Ceiling/4) {
		maps.DeleteFunc(u.files, func(_ inode, f madeFile) bool { return isGone(f.fd) && unix.Close(f.fd) == nil })
		maps.DeleteFunc(u.abstract, func(_ abstractName, b boundSocket) bool { return !h.diag.UnixAlive(b.ino, b.cookie) })
		u.limit = 2 * (len(u.files) + len(u.abstract))
	}
	add(u)
}

// judgeUnix returns an address that leads to the very socket that was judged.
func (h *socketHandler) judgeUnix(s socket, a address) (address, error) {
	name, ok := a.unixName()
	if !ok {
		return nil, unix.EINVAL
	}
	if name[0] == 0 {
		return a, h.judgeAbstract(s, name)
	}
	f, err := h.paths.fileAt(unix.AT_FDCWD, name, true)
	if err != nil {
		return nil, err
	} else if kind(&f.stat) != unix.S_IFSOCK {
		return nil, unix.ECONNREFUSED
	}
	h.unix.mu.Lock()
	maker := h.unix.files[identify(&f.stat)].by
	h.unix.mu.Unlock()
	err = h.judge.mayOwning(policy.Request{Op: policy.ConnectUnix, Path: f.path}, maker.in)
	return unixAddress(linkTo(f.fd)), unlessStale(err, unixAddress(linkTo(f.fd)))
}

// unlessStale turns a denial into the kernel's own answer if nothing is bound
// at the address: servers test for that before they remove an earlier run's
// file. Connecting a datagram socket tells, and no server sees it.
func unlessStale(err error, a address) error {
	if !isDenial(err) {
		return err
	}
	probe, probeErr := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if probeErr != nil {
		return err
	}
	defer unix.Close(probe)
	if a.apply(unix.SYS_CONNECT, probe) == unix.ECONNREFUSED {
		return unix.ECONNREFUSED
	}
	return err
}

func (h *socketHandler) judgeAbstract(s socket, name string) error {
	h.unix.mu.Lock()
	bound, own := h.unix.abstract[abstractName{name, s.kind}]
	h.unix.mu.Unlock()
	if own && !h.diag.UnixAlive(bound.ino, bound.cookie) {
		bound.by = nil
	}
	err := h.judge.mayOwning(policy.Request{Op: policy.ConnectUnix, Path: "@" + name[1:]}, bound.by.in)
	if isDenial(err) && !isAbstractBound(name) {
		return unix.ECONNREFUSED
	}
	return err
}

// isAbstractBound only chooses between two refusals.
func isAbstractBound(name string) bool {
	table, err := os.ReadFile("/proc/net/unix")
	return err != nil || strings.Contains(string(table), " "+strings.ReplaceAll(name, "\x00", "@")+"\n")
}
