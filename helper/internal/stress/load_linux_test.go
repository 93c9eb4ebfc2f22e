package stress

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	scenarios["storm"], scenarios["many"], scenarios["dying"], scenarios["victim"] = storm, many, dying, victim
}

func TestRunsAtOnceInOneWorkspace(t *testing.T) {
	eachRig(t, func(r rig) {
		jobs := make([]*job, size(12, 200))
		for i := range jobs {
			jobs[i] = r.start(r.Sbx("run", "-c", fmt.Sprintf(`echo paused; read _; %s
				mkdir new%[2]d && echo %[2]d >new%[2]d/f && mv new%[2]d src/ && echo >>log && echo done`, trespass, i)))
		}
		for _, step := range []func(*job){(*job).awaitPause, (*job).resume, (*job).done} {
			for _, j := range jobs {
				step(j)
			}
		}
		for i := range jobs {
			if text, err := os.ReadFile(fmt.Sprintf("%s/src/new%d/f", r.Workspace, i)); string(text) != fmt.Sprintln(i) {
				r.t.Errorf("run %d left %q, %v", i, text, err)
			}
		}
		if lines := len(value(os.ReadFile(r.Workspace + "/log"))); lines != len(jobs) {
			r.t.Errorf("%d runs logged %d lines", len(jobs), lines)
		}
	})
}

// round makes roundCalls brokered calls, most of which fail if done twice.
func round(name string) {
	must(unix.Mkdir(name, 0o755))
	must(touch(name+".a", create))
	must(unix.Chmod(name+".a", 0o600))
	must(unix.Link(name+".a", name+".b"))
	must(unix.Rename(name+".a", name+"/a"))
	must(unix.Symlink("a", name+"/link"))
	must(touch(name+"/link", unix.O_WRONLY|unix.O_TRUNC))
	want(touch(outside, unix.O_WRONLY|unix.O_TRUNC), unix.EACCES)
	want(unix.Mkdir(".git/hooks/"+name, 0o755), unix.EACCES)
	for _, file := range []string{".b", "/a", "/link"} {
		must(unix.Unlink(name + file))
	}
	must(unix.Rmdir(name))
	server := value(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	must(unix.Listen(server, 1))
	must(unix.Close(server))
}

const roundCalls = 15

func TestThreadsWriteUnderAStormOfSignals(t *testing.T) {
	eachRig(t, func(r rig) { r.play("storm", size(2, 100)) })
}

func storm(rounds int) {
	const threads = 64
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, unix.SIGUSR1)
	var ready, working sync.WaitGroup
	var left atomic.Int32
	left.Store(threads)
	ready.Add(threads)
	tids, begin := make([]int, threads), make(chan struct{})
	for i := range tids {
		working.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			tids[i] = unix.Gettid()
			ready.Done()
			<-begin
			for range rounds {
				round(fmt.Sprint("t", i))
			}
			left.Add(-1)
		})
	}
	ready.Wait()
	before := len(value(os.ReadDir("/proc/self/fd")))
	for close(begin); left.Load() > 0; _ = unix.Nanosleep(&unix.Timespec{Nsec: 200_000}, nil) {
		for _, tid := range tids {
			must(unix.Tgkill(os.Getpid(), tid, unix.SIGUSR1))
		}
	}
	working.Wait()
	<-handled
	if len(value(os.ReadDir("/proc/self/fd"))) != before {
		panic("an interrupted call left a descriptor behind")
	}
}

// staysFlat compares what sbx holds at a scenario's two pauses.
func (r rig) staysFlat(name string, n int) {
	j := r.start(r.scenario(name, n))
	holds := func() (fds, kilobytes int) {
		_, text, _ := strings.Cut(string(value(os.ReadFile(fmt.Sprintf("/proc/%d/status", j.Process.Pid)))), "RssAnon:")
		value(fmt.Sscan(text, &kilobytes))
		return len(value(os.ReadDir(fmt.Sprintf("/proc/%d/fd", j.Process.Pid)))), kilobytes
	}
	j.awaitPause()
	fds, memory := holds()
	j.resume()
	j.awaitPause()
	// Each idle worker may keep two descriptors, and the collector lets the heap swing.
	const spareFDs, spareMemory = 10, 12 << 10
	fdsNow, memoryNow := holds()
	for end := time.Now().Add(10 * time.Second); fdsNow > fds+spareFDs && time.Now().Before(end); fdsNow, memoryNow = holds() {
		time.Sleep(10 * time.Millisecond)
	}
	r.t.Logf("descriptors %d to %d, memory %d to %d kB", fds, fdsNow, memory, memoryNow)
	if fdsNow > fds+spareFDs || memoryNow > memory+spareMemory {
		r.t.Error("sbx has grown")
	}
	j.done()
}

func TestManyCallsLeaveNothingBehind(t *testing.T) {
	eachRig(t, func(r rig) { r.staysFlat("many", size(3000, 1_000_000)) })
}

func many(calls int) {
	for _, part := range []int{calls / 10, calls} {
		for range part/roundCalls + 1 {
			round("a")
		}
		pause()
	}
}

func TestCallersDieInMidCall(t *testing.T) {
	eachRig(t, func(r rig) { r.staysFlat("dying", size(12, 500)) })
}

func dying(victims int) {
	must(unix.Mkfifo("fifo", 0o644))
	round("first")
	pause()
	for i := range victims {
		cmd := exec.Command(os.Args[0], "play", "victim", fmt.Sprint(i))
		var said strings.Builder
		cmd.Stderr = &said
		out := value(cmd.StdoutPipe())
		must(cmd.Start())
		value(out.Read(make([]byte, 1)))
		time.Sleep(time.Duration(i%12) * 300 * time.Microsecond)
		must(cmd.Process.Kill())
		if _ = cmd.Wait(); said.Len() > 0 {
			panic(said.String())
		}
	}
	round("last")
	pause()
}

// victim waits in some calls and keeps making others.
func victim(n int) {
	for range 3 {
		go func() { panic(touch("fifo", unix.O_WRONLY)) }()
	}
	for fmt.Println(); ; {
		round(fmt.Sprint("v", n))
	}
}
