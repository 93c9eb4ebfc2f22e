//go:build linux && (amd64 || arm64)

package broker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// errContinue hands a call back to the kernel, where the floor decides.
var errContinue = errors.New("continue the call")

// errGone ends a call whose caller has died or been interrupted, before any act.
var errGone = errors.New("the caller is gone")

// denial is the policy's no.
type denial struct {
	request  policy.Request
	decision policy.Decision
	errno    unix.Errno
	by       *sandbox
}

func (d *denial) Error() string { return d.decision.Why }

type approval struct {
	request policy.Request
	by      *sandbox
}

// call is one system call in progress. Each worker reuses one.
type call struct {
	*Broker
	seccomp.Request
	layer *layer
	// seat is set while the worker is kept to one processor.
	seat *atomic.Bool
	// held are closed before the answer: a program that is still open for
	// writing here could not be run by the caller.
	held   []int
	status proc.Fields
	// links counts the symlinks that a lookup has followed, and viaProc says
	// whether one of them means something else to the broker.
	links   int
	viaProc bool
	// approved are the denials that a person has overruled for this call.
	approved []approval
	// record is kept on kernels that can interrupt the call.
	record *record
	// woken is set once the caller has been woken to take a descriptor.
	woken bool
	// last, if set, is done after the answer.
	last func()
	// began is when the call was received, and rush counts those just before it.
	began time.Time
	rush  int
	memo
	diag int
	// lacks are the capabilities that this thread does without, as its last caller did.
	lacks uint32
	buf   [unix.PathMax]byte
}

func (c *call) serve() {
	c.status, c.approved = "", nil
	switch c.layer = c.layers.of(int(c.TID)); {
	case c.layer == nil:
		c.answer(0, unix.ENOSYS) // as if its broker had died
	case c.Kernel.Interrupts:
		c.serveOnce(c.handle)
	case c.Kernel.DropsAnswers:
		c.serveHeld(c.handle)
	default:
		c.answer(c.handle())
	}
}

// maxQuestions bounds how often one call can be held for approval.
const maxQuestions = 16

// handle carries the call out. A denial comes before any act, so a call that a
// person approves can start over.
func (c *call) handle() (int, error) {
	for {
		value, err := c.dispatch(seccomp.Native().Name(c.Nr))
		c.release()
		denied, ok := errors.AsType[*denial](err)
		if !ok {
			return value, err
		}
		if !c.appeal(denied) || len(c.approved) == maxQuestions {
			return 0, denied.errno
		}
		c.approved = append(c.approved, approval{denied.request, denied.by})
	}
}

func (c *call) appeal(d *denial) bool {
	ctx := context.Background()
	if d.by.policy.Policy.Ask {
		var stop func()
		ctx, stop = c.whileWaiting()
		defer stop()
		if d.errno == unix.EXDEV {
			stop() // tools fall back to a copy, so it is noted and not asked
		}
	}
	if c.hears(d.by) && d.by.monitor.Denied(ctx, d.request, d.decision) {
		return true
	}
	// No flag of an inner sbx would help, but its user should know.
	for _, inner := range c.layer.sandboxes[slices.Index(c.layer.sandboxes, d.by)+1:] {
		if c.hears(inner) {
			inner.monitor.Denied(ctx, d.request, policy.Decision{Why: "in the outer sandbox, " + d.decision.Why})
		}
	}
	return false
}

// answer reports whether the caller was still there.
func (c *call) answer(value int, err error) bool {
	if errors.Is(err, errContinue) {
		return c.listener.Continue(c.ID) == nil
	}
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok && err != nil {
		errno = unix.EIO
	}
	return c.listener.Answer(c.ID, int64(value), errno) == nil
}

// hold keeps a new descriptor until the call ends.
func (c *call) hold(fd int, err error) (int, error) {
	if err != nil {
		return fd, err
	}
	c.held = append(c.held, fd)
	if fd >= c.ceiling {
		return -1, unix.EMFILE
	}
	return fd, nil
}

// drop closes a held descriptor early.
func (c *call) drop(fd int) {
	if i := slices.Index(c.held, fd); i >= 0 {
		c.held = slices.Delete(c.held, i, i+1)
		_ = unix.Close(fd)
	}
}

func (c *call) release() {
	for _, fd := range c.held {
		_ = unix.Close(fd)
	}
	c.held = c.held[:0]
}

// may asks the policy. It comes after all that is read by thread id and before
// any act, so it is also where the caller is checked to be the same one still.
func (c *call) may(q policy.Request) error { return c.mayOwning(q, nil) }

// mayOwning is may for a target that belongs to some of the caller's sandboxes.
func (c *call) mayOwning(q policy.Request, owns func(*sandbox) bool) error {
	if d, by := c.ask(q, owns); by != nil {
		return &denial{q, d, unix.EACCES, by}
	}
	if q.Op == policy.Write && c.indexHash(q.Path) != 0 {
		return c.refuseIndex(q.Path)
	}
	return c.stillWaiting()
}

func (c *call) decide(q policy.Request) policy.Decision {
	d, _ := c.ask(q, nil)
	return d
}

// ask returns the innermost denial and whose it is, or else the outermost decision.
func (c *call) ask(q policy.Request, owns func(*sandbox) bool) (d policy.Decision, by *sandbox) {
	for _, s := range slices.Backward(c.layer.sandboxes) {
		asked := q
		asked.Own = q.Own || owns != nil && owns(s)
		if d = s.policy.Decide(asked); !d.Allowed && !slices.Contains(c.approved, approval{q, s}) {
			return d, s
		}
	}
	d.Allowed = true
	return d, nil
}

func (c *call) stillWaiting() error {
	if !c.listener.Waiting(c.ID) {
		return errGone
	}
	return nil
}

// int is an argument that the kernel reads as a C int.
func (c *call) int(i int) int { return int(int32(c.Args[i])) }

func (c *call) transfer(trap uintptr, addr uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local, remote := unix.Iovec{Base: &data[0], Len: uint64(len(data))}, unix.RemoteIovec{Base: uintptr(addr), Len: len(data)}
	// x/sys would put both, and data, on the heap.
	n, _, errno := unix.Syscall6(trap, uintptr(c.TID), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	if errno != 0 {
		return errno
	} else if int(n) < len(data) {
		return unix.EFAULT
	}
	return nil
}

func (c *call) read(addr uint64, into []byte) error {
	return c.transfer(unix.SYS_PROCESS_VM_READV, addr, into)
}

func (c *call) write(addr uint64, data []byte) error {
	if err := c.stillWaiting(); err != nil {
		return c.record.postpone(addr, data, err)
	}
	return c.transfer(unix.SYS_PROCESS_VM_WRITEV, addr, data)
}

// bytesOf shows a struct of the kernel's as memory.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// string copies a C string of less than limit bytes, a page at a time, since
// the next one may not be mapped.
func (c *call) string(addr uint64, limit int) (string, error) {
	const page, usual = 4096, 256
	for n := 0; n < limit; {
		chunk := c.buf[n:min(limit, n+page-int((addr+uint64(n))%page))]
		if n == 0 {
			chunk = chunk[:min(len(chunk), usual)]
		}
		if err := c.read(addr+uint64(n), chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			text := string(c.buf[:n+end])
			c.record.noteText(addr, text)
			return text, nil
		}
		n += len(chunk)
	}
	return "", unix.ENAMETOOLONG
}

// path copies a path, which may not be empty.
func (c *call) path(addr uint64) (string, error) {
	path, err := c.string(addr, unix.PathMax)
	if err == nil && path == "" {
		err = unix.ENOENT
	}
	return path, err
}

func (c *call) readStatus() (_ proc.Fields, err error) {
	if c.status == "" {
		c.status, err = proc.Status(int(c.TID))
	}
	return c.status, err
}

func (c *call) callerUmask() (int, error) {
	status, err := c.readStatus()
	return int(status.Bits("Umask", 8)), err
}

func (c *call) pid() (int, error) {
	status, err := c.readStatus()
	return status.Int("Tgid"), err
}

// raise sends the calling thread a signal that the kernel would have sent. It
// must not cancel the call, which would fail with EINTR or raise it again.
func (c *call) raise(signal unix.Signal) {
	if c.Kernel.DropsAnswers && !c.Kernel.Interrupts {
		c.listener.Hold(c.ID, c.bait)
	}
	pid, err := c.pid()
	if err != nil || c.stillWaiting() != nil {
		return
	}
	send := func() { _ = unix.Tgkill(pid, int(c.TID), signal) }
	if c.Kernel.Interrupts && c.lists("SigCgt", signal) && !c.lists("SigBlk", signal) {
		c.last = send
	} else {
		send()
	}
}

// pin opens what a descriptor of the caller refers to, by path only.
func (c *call) pin(fd int) (int, error) {
	pinned, err := c.hold(unix.Openat(c.procDir, c.linkOf(fd), unix.O_PATH|unix.O_CLOEXEC, 0))
	if err == unix.ENOENT {
		err = unix.EBADF
	}
	return pinned, err
}

// borrow copies a descriptor of the caller: the same open file, flags and all.
// It gives EPERM for one that is out of reach.
func (c *call) borrow(fd int) (int, error) {
	// A pidfd stays with its thread, so one whose id was reused just fails.
	if c.pidfdOf == c.TID && c.Kernel.ThreadPidfds {
		if copied, err := c.hold(unix.PidfdGetfd(c.pidfd, fd, 0)); err == nil {
			return copied, nil
		}
	}
	c.closePidfd()
	pid, flags := int(c.TID), unix.PIDFD_THREAD
	if !c.Kernel.ThreadPidfds {
		pid, _ = c.pid() // pidfd_open refuses 0
		flags = 0
	}
	pidfd, err := unix.PidfdOpen(pid, flags)
	if err != nil {
		return -1, err
	}
	c.pidfd, c.pidfdOf = pidfd, c.TID
	copied, err := c.hold(unix.PidfdGetfd(pidfd, fd, 0))
	if pid == int(c.TID) || err != nil && err != unix.EBADF && err != unix.ESRCH {
		return copied, err
	}
	// It came from the first thread, which may have ended or have other descriptors.
	if err == nil {
		if err = sameFile(copied, int(c.TID), fd); !errors.Is(err, errDiffers) && err != unix.EBADF {
			return copied, nil // also on a kernel that cannot compare
		}
	}
	if _, err := c.pin(fd); err != nil || fd < 0 {
		return -1, cmp.Or(err, error(unix.EBADF))
	}
	return -1, unix.EPERM
}

// give hands the caller a descriptor, and returns its number there.
func (c *call) give(fd int, closeOnExec bool) (int, error) {
	number, err := c.listener.Give(c.ID, fd, -1, closeOnExec)
	c.woken = true
	c.record.noteGiven(number, err)
	if err == unix.ENOENT || err == unix.ESRCH {
		c.record.keep(fd, closeOnExec)
		return 0, errGone
	}
	return number, err
}

// linkTo is a path by which the broker reaches what fd pins.
func linkTo(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
