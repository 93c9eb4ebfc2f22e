//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"encoding/binary"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
)

// lose serves the call with act, and cancels it before the answer.
func (r rig) lose(act func() (int, error)) {
	r.reply.serveOnce(func() (int, error) {
		defer r.cancel()
		return act()
	})
}

// anew is a result that no descriptor can be mistaken for.
const anew = 1<<31 - 1

// restart serves the call's next try, and returns what the caller gets: anew if
// it is carried out again.
func (r rig) restart() int {
	r.receive()
	r.reply.serveOnce(func() (int, error) { return anew, nil })
	return <-r.result
}

func returning(value int, err error) func() (int, error) {
	return func() (int, error) { return value, err }
}

func TestOnlyWhatTookEffectIsReplayed(t *testing.T) {
	for err, result := range map[error]int{nil: 7, unix.EINPROGRESS: -int(unix.EINPROGRESS), unix.ENOENT: anew, caller.ErrGone: anew, errContinue: anew} {
		r := anyCall(t)
		r.lose(returning(7, err))
		want(t, "the restart", r.restart(), result)
		want(t, "results left", len(r.reply.replays.lost), 0)
	}
	r := anyCall(t)
	r.reply.serveOnce(returning(7, nil))
	want(t, "results left after an answer that arrived", len(r.reply.replays.lost), 0)
}

func TestResultOutlastsFurtherSignals(t *testing.T) {
	r := anyCall(t)
	r.lose(returning(7, nil))
	r.receive()
	r.cancel()
	r.reply.serveOnce(returning(anew, nil))
	want(t, "the third try", r.restart(), 7)
}

func TestResultGoesOnlyToTheSameCall(t *testing.T) {
	text, addr := memory(t, "")
	for what, change := range map[string]func(*record){
		"number": func(l *record) { l.request.Nr++ }, "place": func(l *record) { l.request.IP++ },
		"argument": func(l *record) { l.request.Args[5]++ }, "path": func(*record) { text[0]++ },
	} {
		r := anyCall(t)
		r.lose(func() (int, error) { return 7, errOf(r.caller.ReadString(addr, unix.PathMax)) })
		change(r.reply.replays.lost[r.caller.TID][0])
		want(t, "with another "+what, r.restart(), anew)
	}
}

func TestResultOutlastsALostCallOfTheHandler(t *testing.T) {
	r := anyCall(t)
	r.lose(returning(7, nil))
	r.receive()
	r.caller.Nr++
	r.lose(returning(8, nil))
	want(t, "the interrupted call", r.restart(), 7)
}

func TestRestartWaitsForTheFirstTry(t *testing.T) {
	r := anyCall(t)
	result := make(chan int, 1)
	r.reply.serveOnce(func() (int, error) {
		r.cancel()
		go func() { result <- rig{r.broker.readyWorker(), t, r.result}.restart() }()
		time.Sleep(20 * time.Millisecond) // if it is too short, the test only gets easier
		return 7, nil
	})
	want(t, "the restart, on another worker", <-result, 7)
}

func TestAnswerWaitsUntilTheCallerSleeps(t *testing.T) {
	r, spinner := anyCall(t), exec.Command("sh", "-c", "echo; while :; do :; done")
	started := value(spinner.StdoutPipe())
	check(t, spinner.Start())
	t.Cleanup(func() { _, _ = spinner.Process.Kill(), spinner.Wait() })
	value(started.Read(make([]byte, 1)))
	r.caller.TID = uint32(spinner.Process.Pid)
	go r.reply.serveOnce(returning(7, nil))
	time.Sleep(20 * time.Millisecond) // if it is too short, the test only gets easier
	want(t, "answers while it runs", len(r.result), 0)
	check(t, spinner.Process.Signal(unix.SIGSTOP))
	want(t, "the answer", <-r.result, 7)
}

// loseWriter has the writing end of a pipe fail to reach a caller whose call has been
// cancelled, and returns a report of whether every copy of it is closed.
func (r rig) loseWriter() (closed func() bool) {
	var pipe [2]int
	check(r.t, unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK))
	closing(r.t, pipe[0])
	r.reply.serveOnce(func() (int, error) {
		defer unix.Close(pipe[1])
		return r.caller.AddFD(pipe[1], true)
	})
	return func() bool { return errOf(unix.Read(pipe[0], make([]byte, 1))) == nil }
}

func TestDescriptorIsReplayed(t *testing.T) {
	r := anyCall(t)
	r.cancel()
	closed := r.loseWriter()
	lost := r.reply.replays.lost[r.caller.TID][0]
	r.receive()
	r.cancel()
	r.reply.serveOnce(returning(anew, nil))
	fd := r.restart()
	if fd == anew || fd <= 2 || closed() {
		t.Fatalf("got %d, which is not the pipe", fd)
	}
	want(t, "its flags", value(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)), unix.FD_CLOEXEC)
	r.reply.replays.enter(r.caller.TID)
	want(t, "what is left for its expiry to close", lost.transcript.FD, -1)
	r.reply.replays.leave(r.caller.TID, nil)
	check(t, unix.Close(fd))
	eventually(t, "the broker's copy is closed", closed)
}

func TestWhatFollowsTheAnswerIsDoneOnce(t *testing.T) {
	r, done := anyCall(t), 0
	r.reply.afterAnswer = func() { done++; want(t, "the answer, first", <-r.result, 7) }
	r.reply.serveOnce(returning(7, nil))
	want(t, "times done", done, 1)
	want(t, "left for the next call", r.reply.afterAnswer != nil, false)
}

func TestSocketIsMadeAnew(t *testing.T) {
	r := anyCall(t)
	r.reply.serveOnce(func() (int, error) { r.cancel(); return r.sockets.socket(unix.AF_UNIX, unix.SOCK_STREAM, 0) })
	want(t, "the restart", r.restart(), anew)
}

func TestUnclaimedResultEnds(t *testing.T) {
	r := anyCall(t)
	r.cancel()
	var closed func() bool
	// The rig's thread stays outside the bubble, whose clock would wait for it.
	synctest.Test(t, func(*testing.T) {
		closed = r.loseWriter()
		newer := &record{transcript: caller.NewTranscript()}
		r.reply.replays.leave(r.caller.TID, append(r.reply.replays.enter(r.caller.TID), newer))
		synctest.Sleep(replayFor)
	})
	eventually(t, "its descriptor is closed", closed)
	want(t, "a later call", r.restart(), anew)
	want(t, "results left", len(r.reply.replays.lost[r.caller.TID]), 1)
}

func TestResultWaitsForAStoppedCaller(t *testing.T) {
	r, pid := anyCall(t), stopped(t, 0)
	r.cancel()
	r.caller.TID = uint32(pid) // the cancelled call is now that process's
	synctest.Test(t, func(t *testing.T) {
		r.reply.serveOnce(returning(7, nil))
		synctest.Sleep(10 * replayFor)
		r.receive()
		r.caller.TID = uint32(pid)
		r.reply.serveOnce(returning(anew, nil))
		want(t, "the restart", <-r.result, 7)
		// The bubble ends only once the result has expired.
		check(t, unix.Kill(pid, unix.SIGCONT))
		synctest.Sleep(2 * replayFor)
	})
}

// sendmmsg writes each message's length after it has sent the message.
func TestCallThatIsCancelledBeforeItsLastWriteIsNotRepeated(t *testing.T) {
	r := anyCall(t)
	out, addr := memory(t, "old")
	r.reply.serveOnce(func() (int, error) { r.cancel(); return 7, r.caller.Write(addr, []byte("new")) })
	want(t, "the memory of a caller that no longer waits", string(out[:3]), "old")
	r.receive()
	r.cancel()
	r.reply.serveOnce(returning(anew, nil))
	want(t, "the third try", r.restart(), 7)
	want(t, "the caller's memory", string(out[:3]), "new")

	r = anyCall(t)
	r.reply.serveOnce(func() (int, error) { r.cancel(); return 7, r.caller.Write(0, []byte("new")) })
	want(t, "with a bad address", r.restart(), -int(unix.EFAULT))
	want(t, "a write where nothing is replayed", r.caller.Write(addr, []byte("bad")), caller.ErrGone)
}

func TestHalfGivenPairIsCompleted(t *testing.T) {
	out, addr := memory(t, "")
	r := waiting(t, unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_STREAM, 0, uintptr(addr))
	var first int
	r.reply.serveOnce(func() (int, error) {
		pair := value(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		defer func() { check(t, unix.Close(pair[0]), unix.Close(pair[1])) }()
		first = closing(t, value(r.caller.AddFD(pair[0], true)))
		r.cancel()
		return r.caller.AddFD(pair[1], true)
	})
	if result := r.restart(); result != 0 || int(binary.NativeEndian.Uint32(out)) != first {
		t.Fatalf("got %d and the pair %v, which lacks %d", result, out[:8], first)
	}
	second := closing(t, int(binary.NativeEndian.Uint32(out[4:])))
	check(t, cmp.Or(unix.Send(first, []byte("x"), 0), errOf(unix.Read(second, make([]byte, 1)))))
}

// The kernels that need it are not at hand, so this looks only at what is asked of one.
func TestCallerIsHeldWhereASecondTryWouldDoHarm(t *testing.T) {
	for _, each := range []struct {
		nr          uint32
		err         error
		gives, held bool
		raises      bool
	}{
		{nr: unix.SYS_MKDIRAT, held: true}, {nr: unix.SYS_MKDIRAT, err: unix.EEXIST}, {nr: unix.SYS_MKDIRAT, gives: true},
		{nr: unix.SYS_FCHMODAT}, {nr: unix.SYS_FCHOWNAT}, {nr: unix.SYS_UTIMENSAT},
		{nr: unix.SYS_TRUNCATE, err: unix.EFBIG, raises: true, held: true},
	} {
		r, done := waiting(t, each.nr), make(chan bool)
		r.caller.Woken = true // by an earlier call
		r.cancel()
		r.receive()
		r.reply.dummyFD, r.broker.config.Kernel.MayLoseReply = r.caller.Proc.Dir, true
		spy := trapped(t, unix.SYS_IOCTL, func() {
			r.reply.serveKillable(func() (int, error) {
				if r.caller.Woken = r.caller.Woken || each.gives; each.raises {
					r.reply.raise(0)
				}
				return 0, each.err
			}, handlers().of(int32(each.nr)).repeat)
			close(done)
		})
		asked := r.caller.Request
		check(t, spy.Receive(&asked))
		want(t, "held", asked.Args[1] == unix.SECCOMP_IOCTL_NOTIF_ADDFD, each.held)
		for ; asked.Args[1] != unix.SECCOMP_IOCTL_NOTIF_SEND; check(t, spy.Receive(&asked)) {
			check(t, spy.Continue(asked.ID))
		}
		check(t, spy.Continue(asked.ID))
		<-done
	}
}
