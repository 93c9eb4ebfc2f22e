package conformance

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/landlock"
)

// patience only turns a hang into a failure.
const patience = time.Minute

// side is a running agent and its tree.
type side struct {
	fixture *sbxtest.Fixture
	cmd     *exec.Cmd
	stdin   io.Closer
	stderr  bytes.Buffer
	in      *gob.Encoder
	out     *gob.Decoder
}

func startSide(f *sbxtest.Fixture, cmd *exec.Cmd) *side {
	stdin := value(cmd.StdinPipe())
	s := &side{fixture: f, cmd: cmd, stdin: stdin, in: gob.NewEncoder(stdin), out: gob.NewDecoder(value(cmd.StdoutPipe()))}
	cmd.Stderr, cmd.WaitDelay = &s.stderr, patience/4
	must(cmd.Start())
	return s
}

func (s *side) ask(t failer, q request) result {
	t.Helper()
	hang := time.AfterFunc(patience, func() { _ = s.cmd.Process.Kill() })
	defer hang.Stop()
	var r result
	if err := errors.Join(s.in.Encode(q), s.out.Decode(&r)); err != nil {
		status := s.stop()
		t.Fatalf("no answer to %v from %v: %v: %v\n%s", q.Steps, s.cmd, err, status, &s.stderr)
	}
	return r
}

// enter moves the agent to its tree, and makes the calls there.
func (s *side) enter(t failer, steps []step) {
	t.Helper()
	s.ask(t, request{Enter: new(foldersOf(s.fixture)), Steps: steps})
}

func (s *side) stop() error {
	_ = s.stdin.Close()
	return s.cmd.Wait()
}

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// twins makes each call bare and in the sandbox, and compares.
type twins struct {
	setting
	test         *testing.T
	t            failer
	bare, inside *side
	guardedStart tree
	// done holds the steps that took effect, on both sides.
	done []step
	// tally counts the steps by outcome.
	tally map[string]int
}

const (
	succeeded = "succeeded"
	failed    = "failed"
	refused   = "refused"
	skipped   = "skipped"
)

func newTwins(test *testing.T, t failer, s setting, tally map[string]int) *twins {
	t.Helper()
	w := &twins{setting: s, test: test, t: t, tally: tally}
	bare, inside := plant(test, s), plant(test, s)
	w.bare = startSide(bare, unconfined(test, bare, roleAgent))
	w.inside = startSide(inside, s.confined(test, inside, roleAgent))
	t.Cleanup(func() {
		for _, side := range []*side{w.bare, w.inside} {
			_ = side.stop()
			side.fixture.Remove()
		}
	})
	w.bare.enter(t, nil)
	w.inside.enter(t, nil)
	w.guardedStart = s.guarded(foldersOf(inside))
	return w
}

func (w *twins) run(steps ...step) {
	w.t.Helper()
	for _, s := range steps {
		w.tally[w.compare(s)]++
	}
}

func (w *twins) compare(s step) (outcome string) {
	w.t.Helper()
	places := w.bare.ask(w.t, request{Steps: []step{s}, Locate: true}).Places
	if !contained(s, places) {
		return skipped
	}
	if len(places) > 0 && places[0].Type == unix.S_IFIFO {
		// Nothing may wait here for a FIFO's other end.
		if s.Call == "creat" || s.Call == "write" {
			return skipped
		}
		s.Args = slices.Clone(s.Args)
		if flags := s.arg(aOpenFlags); flags != nil {
			flags.N |= unix.O_NONBLOCK
		}
	}
	q := request{Steps: []step{s}}
	allowed := withoutSetID(s, places)
	bare := w.bare.ask(w.t, request{Steps: []step{allowed}})
	if kernelLacks(s, bare) {
		return failed
	}
	inside := w.inside.ask(w.t, q)
	if v := w.judge(s, places); !v.accepts(bare, inside) {
		want := "the bare result"
		if v.refusals != nil && bare.Errno == 0 {
			want = fmt.Sprintf("%q, because %s", v.refusals, v.why)
		}
		w.t.Fatalf("%v\n\tleads to %.200s\n\tbare:   %v\n\tinside: %v\n\twant %s%s", s, fmt.Sprint(places), bare, inside, want, w.history())
	}
	switch {
	case bare.Errno != 0:
		return failed
	case inside.Errno != 0:
		// The bare side has shown that the act can succeed. To undo it, start anew.
		w.bare.fixture.Remove()
		w.bare.fixture = plant(w.test, w.setting)
		w.bare.enter(w.t, w.done)
		return refused
	}
	w.done = append(w.done, allowed)
	return succeeded
}

// kernelLacks reports a call that the broker performs although this kernel is too
// old to: fchmodat2 before Linux 6.6, and a link to a descriptor before 6.10.
func kernelLacks(s step, bare result) bool {
	abi, _ := landlock.ABI()
	return s.Call == "fchmodat2" && bare.Errno == unix.ENOSYS ||
		s.Call == "linkat" && s.Args[4].N&unix.AT_EMPTY_PATH != 0 && bare.Errno == unix.ENOENT && abi < 5
}

// finish compares the trees.
func (w *twins) finish() {
	w.t.Helper()
	if err := w.inside.stop(); err != nil || w.inside.stderr.Len() > 0 {
		w.t.Fatalf("sbx ended with %v and said %q%s", err, &w.inside.stderr, w.history())
	}
	inside := foldersOf(w.inside.fixture)
	trees := writable(foldersOf(w.bare.fixture)).diff(writable(inside))
	if diff := w.guardedStart.diff(w.guarded(inside)); diff != "" {
		w.t.Fatalf("guarded paths changed:%s%s", diff, w.history())
	}
	if trees != "" {
		w.t.Fatalf("the tree inside differs from the bare one:%s%s", trees, w.history())
	}
}

func (w *twins) history() string {
	var text strings.Builder
	text.WriteString("\nafter these calls had succeeded:")
	for _, s := range w.done {
		fmt.Fprint(&text, "\n\t", s)
	}
	return text.String()
}
