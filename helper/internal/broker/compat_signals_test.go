//go:build linux && (amd64 || arm64)

package broker

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// adopt makes the children that start from now on the command's.
func (r rig) adopt() {
	tree := value(proc.NewTree(false))
	r.broker.layers.tree, r.processes.tree, r.sockets.tree = tree, tree, tree
	r.t.Cleanup(func() { check(r.t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) })
}

// crowd is a rig with stopped processes. The stranger founded the group that
// mate is in, and loner has one of its own.
type crowd struct {
	rig
	stranger, mate, loner int
}

func newCrowd(t *testing.T) crowd {
	c := crowd{rig: anyCall(t), stranger: stopped(t, 0)}
	c.adopt()
	c.mate, c.loner = stopped(t, c.stranger), stopped(t, 0)
	return c
}

const knell = unix.SIGUSR1

func pending(pid int) bool { return value(proc.Status(pid)).Bits("ShdPnd", 16)>>(knell-1)&1 != 0 }

// reached checks who has been signalled.
func (c crowd) reached(mate, loner bool) {
	c.t.Helper()
	want(c.t, "signalled, of stranger, mate and loner", [3]bool{pending(c.stranger), pending(c.mate), pending(c.loner)}, [3]bool{false, mate, loner})
}

// noProcess is above the highest id that the kernel gives out.
const noProcess = 1<<22 + 1

func TestSignalByNumberStaysInside(t *testing.T) {
	c := newCrowd(t)
	for pid, err := range map[int]error{c.mate: errContinue, -c.loner: errContinue, c.stranger: unix.EPERM, noProcess: unix.ESRCH, -noProcess: unix.ESRCH} {
		want(t, fmt.Sprint("kill ", pid), c.processes.kill(pid, knell), err)
	}
	want(t, "no such signal", c.processes.kill(-c.stranger, 1000), unix.EINVAL)
	c.reached(false, false)
	check(t, c.processes.kill(-c.stranger, knell))
	c.reached(true, false)
}

func TestSignalToOwnGroupOrToAll(t *testing.T) {
	c := newCrowd(t)
	c.caller.TID = uint32(c.mate)
	check(t, c.processes.kill(0, knell))
	c.reached(true, false)

	c = newCrowd(t)
	c.caller.TID = uint32(c.mate)
	check(t, c.processes.kill(-1, knell)) // the broker sends it to each member of the tree
	c.reached(false, true)
}

func TestSignalToAGroupWithNoOneInside(t *testing.T) {
	r, stranger := anyCall(t), stopped(t, 0)
	r.adopt()
	want(t, "kill", r.processes.kill(-stranger, knell), unix.EPERM)
	want(t, "signalled", pending(stranger), false)
}

func TestInnerSandboxDoesNotSignalTheOuterCommand(t *testing.T) {
	c := newCrowd(t)
	c.judge.layer = &layer{sandboxes: []*sandbox{c.judge.layer.innermost(), {policy: new(policy.Resolved), monitor: unheard{}}}}
	want(t, "kill", c.processes.kill(-c.stranger, knell), unix.EPERM)
	c.reached(false, false)
}

func TestCancelledCallSignalsNoOne(t *testing.T) {
	needBorrowing(t)
	c := newCrowd(t)
	c.cancel()
	want(t, "kill", c.processes.kill(-c.stranger, knell), caller.ErrGone)
	want(t, "by pidfd", c.byPidfd(c.pidfdOfProcess(c.mate), 0, 0), caller.ErrGone)
	c.reached(false, false)
	fd := newSocket(t, unix.SOCK_STREAM)
	want(t, "F_SETOWN_EX", c.setOwner(fd, c.mate), caller.ErrGone)
	want(t, "F_SETFL", c.processes.fcntl(fd, unix.F_SETFL), caller.ErrGone)
}

func TestOwnHandlerIsSignalledAfterTheAnswer(t *testing.T) {
	for _, each := range []struct{ interrupts, catches bool }{{true, true}, {true, false}, {false, true}} {
		c := newCrowd(t)
		c.caller.TID, c.broker.config.Kernel.NoWaitKillable = uint32(c.loner), each.interrupts
		other := stopped(t, c.loner)
		c.caller.CachedStatus = proc.Fields(fmt.Sprintf("Name:\tcat\nTgid:\t%d\nSigCgt:\t%x\n", c.loner, map[bool]int{true: 1 << (knell - 1), false: 1 << knell}[each.catches]))
		check(t, c.processes.kill(0, 0), c.processes.kill(0, knell))
		later := each.interrupts && each.catches
		want(t, fmt.Sprint(each, " at once, of caller and other"), [2]bool{pending(c.loner), pending(other)}, [2]bool{!later, true})
		if c.reply.afterAnswer != nil {
			c.reply.afterAnswer()
		}
		c.reached(false, true)
	}
}

func (r rig) pidfdOfProcess(pid int) int { return closing(r.t, value(unix.PidfdOpen(pid, 0))) }

func (r rig) byPidfd(fd int, info, flags uint64) error {
	r.caller.Args = [6]uint64{uint64(fd), uint64(knell), info, flags}
	return r.processes.signalPidfd()
}

func TestSignalByPidfdStaysInside(t *testing.T) {
	c := newCrowd(t)
	procDir := func(pid int, entry string) int {
		return closing(t, value(openDir(unix.AT_FDCWD, fmt.Sprint("/proc/", pid, entry), unix.O_RDONLY)))
	}
	dead := child(t, 0)
	reaped := c.pidfdOfProcess(dead.Process.Pid)
	_, _ = dead.Process.Kill(), dead.Wait()
	want(t, "a stranger", c.byPidfd(c.pidfdOfProcess(c.stranger), 0, 0), unix.EPERM)
	want(t, "a stranger's directory", c.byPidfd(procDir(c.stranger, ""), 0, 0), unix.EPERM)
	want(t, "a whole group", c.byPidfd(c.pidfdOfProcess(c.loner), 0, 4), unix.EPERM)
	want(t, "a subdirectory", c.byPidfd(procDir(c.mate, "/fd"), 0, 0), unix.EBADF)
	want(t, "no descriptor", c.byPidfd(noProcess, 0, 0), unix.EBADF)
	want(t, "a process that has ended", c.byPidfd(reaped, 0, 0), unix.ESRCH)
	want(t, "a bad address", c.byPidfd(c.pidfdOfProcess(c.mate), 1, 0), unix.EFAULT)
	_, otherSignal := memory(t, string(caller.BytesOf(&unix.Siginfo{Signo: int32(knell + 1), Code: -1})))
	want(t, "the details of another signal", c.byPidfd(c.pidfdOfProcess(c.mate), otherSignal, 0), unix.EINVAL)
	c.reached(false, false)
	check(t, c.byPidfd(c.pidfdOfProcess(c.mate), 0, 0), c.byPidfd(procDir(c.loner, ""), 0, 0))
	c.reached(true, true)
}

func newSocket(t *testing.T, kind int) int {
	return closing(t, value(unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)))
}

func (r rig) setOwner(fd, pid int) error {
	const process = 1 // F_OWNER_PID
	_, r.caller.Args[2] = memory(r.t, string(caller.BytesOf(&[2]int32{process, int32(pid)})))
	return r.processes.fcntl(fd, unix.F_SETOWN_EX)
}

func needBorrowing(t *testing.T) {
	if _, err := unix.PidfdGetfd(-1, 0, 0); err != unix.EBADF {
		t.Skipf("pidfd_getfd: %v", err)
	}
}

func TestFileSignalsOnlyAnOwnerInside(t *testing.T) {
	needBorrowing(t)
	c, fd := newCrowd(t), newSocket(t, unix.SOCK_STREAM)
	for owner, err := range map[int]error{0: errContinue, c.mate: errContinue, -c.loner: errContinue, c.stranger: unix.EPERM, -c.stranger: unix.EPERM} {
		c.caller.Args[2] = uint64(owner)
		want(t, fmt.Sprint("F_SETOWN ", owner), c.processes.fcntl(fd, unix.F_SETOWN), err)
	}
	owner := func() int { return value(unix.FcntlInt(uintptr(fd), unix.F_GETOWN, 0)) }
	check(t, c.setOwner(fd, c.mate))
	want(t, "a stranger", c.setOwner(fd, c.stranger), unix.EPERM)
	c.caller.Args[2] = 1
	want(t, "a bad address", c.processes.fcntl(fd, unix.F_SETOWN_EX), unix.EFAULT)
	want(t, "the owner", owner(), c.mate)
	check(t, c.setOwner(fd, 0))
	want(t, "the owner", owner(), 0)
}

func TestTerminalIsNotMadeToSignal(t *testing.T) {
	needBorrowing(t)
	r := anyCall(t)
	terminal := closing(t, value(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)))
	_, on := memory(t, "\x01")
	for name, set := range map[string]func(fd int) error{
		"fcntl": func(fd int) error { r.caller.Args[2] = unix.O_ASYNC; return r.processes.fcntl(fd, unix.F_SETFL) },
		"ioctl": func(fd int) error { r.caller.Args[2] = on; return errOf(r.processes.ioctl(fd, seccomp.FIOASYNC)) },
	} {
		for fd, err := range map[int]error{newSocket(t, unix.SOCK_STREAM): nil, terminal: unix.EPERM} {
			want(t, name, set(fd), err)
			want(t, name+" took effect", value(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0))&unix.O_ASYNC != 0, err == nil)
		}
	}
	r.caller.Args[2] = 1
	want(t, "a bad address", r.processes.setAsync(newSocket(t, unix.SOCK_STREAM)), unix.EFAULT)

	// Without borrowing, it is left to the kernel only if every terminal is the command's own.
	r.broker.config.Kernel.NoPidfdGetfd = true
	want(t, "left to the kernel", r.processes.setAsync(terminal) == errContinue, !hasTerminal())
	outer := r.judge.layer
	r.judge.layer = &layer{sandboxes: []*sandbox{outer.innermost(), {}}}
	want(t, "in an inner sandbox", r.processes.setAsync(terminal), unix.EPERM)
	r.judge.layer = outer
	for stream := range 3 {
		saved := closing(t, value(unix.FcntlInt(uintptr(stream), unix.F_DUPFD_CLOEXEC, 3)))
		check(t, unix.Dup3(terminal, stream, 0))
		err := r.processes.setAsync(terminal)
		check(t, unix.Dup3(saved, stream, 0))
		want(t, fmt.Sprint("with a terminal as stream ", stream), err, unix.EPERM)
	}
}
