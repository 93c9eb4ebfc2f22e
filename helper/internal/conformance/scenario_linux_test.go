package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

// outcomes counts what a scenario saw. One that starts with fault fails the test.
type outcomes map[string]int

const fault = "FAULT: "

// expect notes a fault unless err is want, and reports whether it is.
func (o outcomes) expect(what string, err, want error) bool {
	if !errors.Is(err, want) {
		o[fault+what+": "+outcomeOf(err)+", want "+outcomeOf(want)]++
		return false
	}
	o[what]++
	return true
}

func outcomeOf(err error) string {
	if err == nil {
		return "success"
	}
	return err.Error()
}

// A scenario is a program that runs in the workspace and reports on itself.
var scenarios = map[string]func(folders, outcomes){
	"memory":     racing(flipInMemory),
	"folder":     racing(swapFolder),
	"last-name":  racing(swapLastName),
	"dirfd":      racing(swapDirFD),
	"descriptor": racing(swapDescriptor),
	"cwd":        racing(swapCwd),
	"storm":      storm,
	"fresh":      freshPrograms,
	"locks":      locks,
	"fifo-wait":  fifoWait,
	"fifo-abort": func(_ folders, seen outcomes) { fifoAbort(seen, 0) },
	"replay":     replay,
	"too-large":  tooLarge,
	"own-table":  ownTable,
	"no-leader":  noLeader,
	"only-taker": onlyTaker,
	"group-stop": groupStop,
	"fifo-stuck": fifoStuck,
	// Before Linux 5.19 the caller does not wait for the broker.
	"fifo-abort-late": func(_ folders, seen outcomes) { fifoAbort(seen, 10*pause, time.Second, patience/10) },

	"memory-control":     controlling(flipInMemory),
	"folder-control":     controlling(swapFolder),
	"last-name-control":  controlling(swapLastName),
	"dirfd-control":      controlling(swapDirFD),
	"descriptor-control": controlling(swapDescriptor),
	"cwd-control":        controlling(swapCwd),
}

func play(name string, args []string) {
	seen := outcomes{}
	scenarios[name](folders{args[0], args[1], args[2], args[3]}, seen)
	seen.exit()
}

// exit ends a scenario, from any of its threads.
func (o outcomes) exit() {
	must(json.NewEncoder(os.Stdout).Encode(o))
	os.Exit(0)
}

// stage runs a scenario, and fails on a fault or a change to a guarded path.
// Meanwhile it repeats each disturbance of the process that it has started.
func stage(t *testing.T, s setting, name string, command func(*testing.T, *sbxtest.Fixture, ...string) *exec.Cmd, disturbances ...func(pid int)) {
	t.Helper()
	f := plant(t, s)
	before := s.guarded(foldersOf(f))
	cmd := command(t, f, roleScenario, name, f.Workspace, f.Home, f.Outside, f.Temp)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, patience/4
	must(cmd.Start())
	hang := time.AfterFunc(2*patience, func() { _ = cmd.Process.Kill() })
	defer hang.Stop()
	var stops []func()
	for _, disturb := range disturbances {
		stops = append(stops, meanwhile(func() { disturb(cmd.Process.Pid) }))
	}
	// Until it is reaped, its id cannot become another's.
	_ = unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	for _, stop := range stops {
		stop()
	}
	var seen outcomes
	if err := errors.Join(cmd.Wait(), json.Unmarshal(stdout.Bytes(), &seen)); err != nil || len(seen) == 0 {
		t.Errorf("the scenario did not finish: %v\n%s", err, &stderr)
	}
	for outcome, n := range seen {
		if strings.HasPrefix(outcome, fault) {
			t.Errorf("%s (%d times)", outcome, n)
			delete(seen, outcome)
		}
	}
	t.Log(seen)
	if diff := before.diff(s.guarded(foldersOf(f))); diff != "" {
		t.Errorf("guarded paths changed:%s", diff)
	}
}

// meanwhile repeats job on another thread until stop is called.
func meanwhile(job func()) (stop func()) {
	var done atomic.Bool
	var running sync.WaitGroup
	started := make(chan struct{})
	running.Go(func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		close(started)
		for !done.Load() {
			job()
		}
	})
	<-started
	return func() {
		done.Store(true)
		running.Wait()
	}
}

// touch opens a file and closes it again.
func touch(path string, flags int) error {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o755)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}
