package conformance

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestNoCallIsDoneTwiceUnderSignals(t *testing.T) {
	if sbxtest.ABI() < 2 {
		t.Skip("before Linux 5.19 a few are: see TestCancelledCallsAreReplayed")
	}
	likeBare(t, "storm")
}

func TestCancelledCallsAreReplayed(t *testing.T) { likeBare(t, "replay") }

func TestCallsOwnSignalDoesNotInterruptIt(t *testing.T) { likeBare(t, "too-large") }

func TestFreshProgramsAreNotBusy(t *testing.T) { likeBare(t, "fresh") }

func TestCloseReleasesALock(t *testing.T) { likeBare(t, "locks") }

// Until late 2026 a signal that interrupted SECCOMP_ADDFD_FLAG_SEND made the open
// return 0. Go's scheduler sends such signals to the broker.
func TestSignalsToTheBrokerSpoilNoOpen(t *testing.T) {
	eachSetting(t, func(t *testing.T, s setting) {
		stage(t, s, "locks", s.confined, func(pid int) {
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
			for _, thread := range threads {
				_ = unix.Tgkill(pid, value(strconv.Atoi(thread.Name())), unix.SIGURG) // it may have ended
			}
		})
	})
}

func TestWaitingFIFOStallsNothing(t *testing.T) { likeBare(t, "fifo-wait") }

func TestWaitingFIFOCanBeInterrupted(t *testing.T) {
	if sbxtest.ABI() < 2 {
		likeBare(t, "fifo-abort-late")
	} else {
		likeBare(t, "fifo-abort")
	}
}

// likeBare runs a scenario bare, to show that it expects what the kernel does,
// and then in the sandbox.
func likeBare(t *testing.T, name string) {
	t.Helper()
	t.Run("bare", func(t *testing.T) { stage(t, setting{modes[0], sbxtest.Users()[0]}, name, unconfined) })
	eachSetting(t, func(t *testing.T, s setting) { stage(t, s, name, s.confined) })
}

// signalStorm keeps signalling the calling thread.
func signalStorm() (stop func()) {
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, unix.SIGUSR1)
	tid := unix.Gettid()
	stop = meanwhile(func() {
		must(unix.Tgkill(os.Getpid(), tid, unix.SIGUSR1))
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1000}, nil)
	})
	<-handled
	return stop
}

// replay is storm with calls that do not depend on each other, for kernels that
// lose an answer now and then. Without replaying, over a tenth would fail.
func replay(_ folders, seen outcomes) {
	defer signalStorm()()
	const rounds = 300
	for i := range rounds {
		name := fmt.Sprint("n", i)
		for _, err := range []error{unix.Mkdir(name, 0o755), unix.Rmdir(name), touch(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL), unix.Unlink(name)} {
			seen[outcomeOf(err)]++
		}
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err == nil {
			err = errors.Join(unix.Send(pair[0], []byte("x"), 0), unix.Close(pair[0]), unix.Close(pair[1]))
		}
		seen.expect("socketpair", err, nil)
	}
	if seen["success"] < 4*rounds*98/100 {
		seen[fault+"over 2% of the calls were done twice"]++
	}
}

// storm makes calls that fail if repeated, while signals keep restarting them.
func storm(_ folders, seen outcomes) {
	defer signalStorm()()
	before := len(value(os.ReadDir("/proc/self/fd")))
	for range 200 {
		seen.expect("mkdir", unix.Mkdir("a", 0o755), nil)
		seen.expect("create", touch("b", unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL), nil)
		seen.expect("link", unix.Link("b", "c"), nil)
		seen.expect("symlink", unix.Symlink("b", "a/link"), nil)
		seen.expect("exchange", unix.Renameat2(cwd, "a", cwd, "b", unix.RENAME_EXCHANGE), nil)
		seen.expect("rename", unix.Rename("c", "b/link"), nil)
		seen.expect("unlink", errors.Join(unix.Unlink("b/link"), unix.Unlink("a")), nil)
		seen.expect("rmdir", unix.Rmdir("b"), nil)
	}
	if len(value(os.ReadDir("/proc/self/fd"))) != before {
		seen[fault+"an interrupted open left a descriptor behind"]++
	}
}

// tooLarge makes a call that both fails and raises a signal.
func tooLarge(_ folders, seen outcomes) {
	const limit = 1 << 20
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, unix.SIGXFSZ)
	noRestart(unix.SIGXFSZ)
	must(errors.Join(touch("file", create), unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit})))
	for range 20 {
		seen.expect("truncate", unix.Truncate("file", limit+1), unix.EFBIG)
		select {
		case <-handled:
		case <-time.After(patience / 4):
			seen[fault+"no signal came"]++
			return
		}
	}
	// Programs block such a signal, and take it away once the call has failed.
	mask(unix.SIG_BLOCK, unix.SIGXFSZ)
	seen.expect("truncate with the signal blocked", unix.Truncate("file", limit+1), unix.EFBIG)
	var pending uint64
	if _, _, _ = unix.Syscall(unix.SYS_RT_SIGPENDING, uintptr(unsafe.Pointer(&pending)), 8, 0); pending>>(unix.SIGXFSZ-1)&1 == 0 {
		seen[fault+"the blocked signal is not pending"]++
	}
}

// freshPrograms runs files the moment they are closed. That fails with ETXTBSY
// while the broker still holds its own copy of the descriptor.
func freshPrograms(_ folders, seen outcomes) {
	// execve checks for writers before it looks at the format, so a file that is
	// no program makes the check without the delay of a fork. For one that is not
	// text, some kernels would try to load a module.
	must(os.WriteFile("text", []byte("text\n"), 0o755))
	for range 1500 {
		must(touch("text", unix.O_WRONLY|unix.O_CREAT))
		seen.expect("execve of a text file", unix.Exec("./text", []string{"text"}, nil), unix.ENOEXEC)
	}
	for range 10 {
		must(os.WriteFile("script", []byte("#!/bin/sh\n"), 0o755))
		seen.expect("run a script", exec.Command("./script").Run(), nil)
	}
}

// locks takes a lock the moment that its last holder has closed it. That fails
// while the broker still holds its own copy of the descriptor.
func locks(_ folders, seen outcomes) {
	must(os.WriteFile("lock", nil, 0o644))
	other := value(unix.Open("lock", unix.O_RDONLY, 0))
	for i := range 1000 {
		fd := value(unix.Open("lock", [2]int{unix.O_RDONLY, unix.O_RDWR}[i%2], 0))
		if fd <= unix.Stderr {
			seen[fault+"an open returned a standard stream"]++
			continue
		}
		must(errors.Join(unix.Flock(fd, unix.LOCK_EX), unix.Close(fd)))
		seen.expect("lock", errors.Join(unix.Flock(other, unix.LOCK_EX|unix.LOCK_NB), unix.Flock(other, unix.LOCK_UN)), nil)
	}
}

// waiter is a thread that sleeps in the open of a FIFO.
type waiter struct {
	tid  int
	done chan error
}

func waitOn(fifo string, flags int, prepare ...func()) waiter {
	must(unix.Mkfifo(fifo, 0o644))
	tid, done := make(chan int), make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		blockPreemption()
		for _, step := range prepare {
			step()
		}
		tid <- unix.Gettid()
		done <- touch(fifo, flags)
	}()
	w := waiter{<-tid, done}
	for len(done) == 0 && !inOpen(os.Getpid(), w.tid) {
		time.Sleep(100 * time.Microsecond)
	}
	return w
}

// inOpen is true also where it cannot be told.
func inOpen(pid, tid int) bool {
	now, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/syscall", pid, tid))
	return err != nil || strings.HasPrefix(string(now), fmt.Sprint(unix.SYS_OPENAT, " "))
}

// interrupt returns the open's result. A signal may land between two tries of
// the call, so it keeps sending.
func (w waiter) interrupt(send func() error) error {
	err := errWaiting
	for end := time.Now().Add(patience / 4); errors.Is(err, errWaiting) && time.Now().Before(end); err = w.result(pause) {
		must(send())
	}
	return err
}

var errWaiting = errors.New("still waiting")

func (w waiter) result(limit time.Duration) error {
	select {
	case err := <-w.done:
		return err
	case <-time.After(limit):
		return errWaiting
	}
}

// A pause lets the broker take up a call. If it is too short, a test only gets easier.
const pause = 20 * time.Millisecond

func fifoWait(_ folders, seen outcomes) {
	// More than any fixed pool of threads would hold.
	waiters := make([]waiter, 40)
	ends := [2]int{unix.O_WRONLY, unix.O_RDONLY}
	for i := range waiters {
		waiters[i] = waitOn(fmt.Sprint("fifo", i), ends[i%2])
	}
	seen.expect("open without the other end", waiters[0].result(pause), errWaiting)
	seen.expect("other calls meanwhile", errors.Join(unix.Mkdir("a", 0o755), touch("a/f", unix.O_WRONLY|unix.O_CREAT),
		unix.Chmod("a/f", 0o600), unix.Rename("a", "b"), unix.Link("b/f", "c"), touch("c", unix.O_RDONLY)), nil)
	// The last two still wait when the program ends, and sbx must end with it.
	for i, w := range waiters[:len(waiters)-2] {
		seen.expect("open the other end", touch(fmt.Sprint("fifo", i), ends[1-i%2]), nil)
		seen.expect("the waiting open", w.result(patience/4), nil)
	}
}

// fifoAbort gives the broker a grace to notice that an open was given up. Looking
// would complete the open, so a slow machine gets the next grace on a new FIFO.
func fifoAbort(seen outcomes, graces ...time.Duration) {
	noRestart(unix.SIGUSR2)
	for end, flags := range map[string]int{"writer": unix.O_WRONLY, "reader": unix.O_RDONLY} {
		var err error
		for i, grace := range graces {
			fifo := fmt.Sprint(end, i)
			if !giveUp(seen, end, waitOn(fifo, flags)) {
				return
			}
			time.Sleep(grace)
			if err = otherEndGone(fifo, flags); err == nil {
				break
			}
		}
		seen.expect("the "+end+" is gone", err, nil)
	}
}

// giveUp has an open restart once, and reports whether it could then be interrupted.
func giveUp(seen outcomes, end string, w waiter) bool {
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, unix.SIGUSR1)
	time.Sleep(pause)
	must(unix.Tgkill(os.Getpid(), w.tid, unix.SIGUSR1))
	select {
	case <-handled:
	case <-time.After(patience / 4):
		seen[fault+"no handler ran while the "+end+" waited"]++
		return false
	}
	seen.expect(end+" after a signal with SA_RESTART", w.result(pause), errWaiting)
	err := w.interrupt(func() error { return unix.Tgkill(os.Getpid(), w.tid, unix.SIGUSR2) })
	return seen.expect(end+" after a signal without SA_RESTART", err, unix.EINTR)
}

// otherEndGone fails if an open that was given up still counts as an end of the FIFO.
func otherEndGone(fifo string, flags int) error {
	stillThere := errors.New("it still holds the FIFO")
	if flags == unix.O_RDONLY {
		if !errors.Is(touch(fifo, unix.O_WRONLY|unix.O_NONBLOCK), unix.ENXIO) {
			return stillThere
		}
		return nil
	}
	fd := value(unix.Open(fifo, unix.O_RDONLY|unix.O_NONBLOCK, 0))
	defer func() { must(unix.Close(fd)) }()
	_, err := unix.Read(fd, make([]byte, 1))
	// A writer that came and went leaves POLLHUP.
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 0); n > 0 || err != nil {
		return stillThere
	}
	return nil
}

// noRestart takes SA_RESTART from the handler that Go installed.
func noRestart(sig unix.Signal) {
	const saRestart = 0x10000000
	var action struct{ handler, flags, restorer, mask uint64 }
	_, _, get := unix.Syscall6(unix.SYS_RT_SIGACTION, uintptr(sig), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0)
	action.flags &^= saRestart
	_, _, set := unix.Syscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
	if get != 0 || set != 0 {
		must(max(get, set))
	}
}
