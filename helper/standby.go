package helper

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/policy"
)

const (
	// patience is how long a helper has to end its tree before it is killed itself.
	patience = 5 * time.Second
	// drainFor bounds the wait for a stream that a process outside the tree was handed.
	drainFor = 2 * time.Second
)

// ErrGone means that a Standby had ended before it got its order, so that
// another can be given the same one.
var ErrGone = errors.New("the waiting helper has ended")

// Crew is what the helpers of one session, or of one run with services, share.
type Crew struct {
	// Program is the helper, and Env the environment that Transform gave it.
	Program string
	Env     []string
	// Policy and Workspace are those of the services, and what a helper
	// rehearses with. A command's own are in its Order.
	Policy    policy.Policy
	Workspace string
	// Scratch is from newScratch, or empty for a policy that does not confine.
	Scratch string
	// Approvals, if set, gets the helpers' questions.
	Approvals *approval.Manager
}

// Order is one command for a Standby.
type Order struct {
	// Args and Env are those with which a helper would have been started.
	Args, Env []string
	Dir       string
	// Set are variables for the command alone. They have no say in the sandbox.
	Set []string
	// Services, if set, can be reached by the command.
	Services *Services
	// Session names the asker in questions.
	Session string

	Stdin          []byte
	Stdout, Stderr io.Writer

	prepare bool
}

// Standby is a helper that has started and waits for its one command. It looks
// at the machine anew when that comes, so waiting makes nothing stale. It ends,
// with its command, when this process does.
type Standby struct {
	crew *Crew
	cmd  *exec.Cmd
	// ends are this side's, by the helper's descriptor number.
	ends [5]*os.File
}

// The descriptors of a Standby, after the standard streams.
const (
	orderFD = 3
	askFD   = 4
)

// Start starts a helper. The caller calls Dismiss, with or without Run before.
func (c *Crew) Start() (_ *Standby, err error) {
	args, err := Args(c.Policy, c.Workspace, []string{"-"})
	if err != nil {
		return nil, err
	}
	s := &Standby{crew: c}
	var theirs [len(s.ends)]*os.File
	defer func() {
		closeAll(theirs[:])
		if err != nil {
			closeAll(s.ends[:])
		}
	}()
	for fd := range s.ends {
		switch fd {
		case 0:
			theirs[fd], s.ends[fd], err = os.Pipe()
		case orderFD, askFD:
			s.ends[fd], theirs[fd], err = NewChannel()
		default:
			s.ends[fd], theirs[fd], err = os.Pipe()
		}
		if err != nil {
			return nil, fmt.Errorf("connect to a helper: %w", err)
		}
	}
	args = slices.Concat([]string{Subcommand, flagStandBy, cmp.Or(c.Scratch, "-")}, ReportTo(orderFD, args))
	s.cmd = exec.Command(c.Program)
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr, s.cmd.ExtraFiles = theirs[0], theirs[1], theirs[2], theirs[orderFD:askFD]
	if c.relaysQuestions() {
		args, s.cmd.ExtraFiles = AskThrough(askFD, args), theirs[orderFD:]
	}
	s.cmd.Args, s.cmd.Env = append(s.cmd.Args, args...), append(slices.Clip(c.Env), BusyboxEntry)
	s.cmd.Dir, s.cmd.SysProcAttr = "/", ownSession()
	if err := s.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start a helper: %w", err)
	}
	return s, nil
}

func (c *Crew) relaysQuestions() bool {
	return c.Approvals != nil && (c.Policy.Ask || len(c.Policy.AskCommands) > 0)
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // a nil one, or a second call, only returns an error
	}
}

// Run returns when no process of the command is left. When ctx ends, so does the command.
func (s *Standby) Run(ctx context.Context, o Order) Outcome {
	channel := s.ends[orderFD]
	if err := json.NewEncoder(channel).Encode(o.wire(s.crew.Scratch)); err != nil {
		return refused(fmt.Errorf("%w: %w", ErrGone, err))
	}
	var streams sync.WaitGroup
	streams.Go(func() {
		_, _ = s.ends[0].Write(o.Stdin) // a command need not read it
		_ = s.ends[0].Close()
	})
	for i, w := range []io.Writer{o.Stdout, o.Stderr} {
		streams.Go(func() { drain(w, s.ends[i+1]) })
	}
	if s.crew.relaysQuestions() {
		streams.Go(func() { s.crew.Approvals.Serve(s.ends[askFD], o.Session) })
	}
	defer context.AfterFunc(ctx, func() {
		HangUp(channel)
		_ = s.ends[askFD].Close()
		_ = channel.SetReadDeadline(time.Now().Add(patience))
	})()

	var outcome Outcome
	if err := json.NewDecoder(channel).Decode(&outcome); err != nil {
		_ = s.cmd.Process.Kill()
		outcome = refused(fmt.Errorf("%s ended without a report: it was killed, or is not this version of sbx", s.crew.Program))
	}
	closeAll([]*os.File{s.ends[0], s.ends[askFD]})
	for _, stream := range s.ends[1:orderFD] {
		_ = stream.SetReadDeadline(time.Now().Add(drainFor))
	}
	streams.Wait()
	return outcome
}

// drain copies a stream until it ends or w fails, which the command meets as a broken pipe.
func drain(w io.Writer, stream *os.File) {
	defer stream.Close()
	// Most streams stay short, and a flood needs whole pipefuls.
	if _, err := io.CopyN(w, stream, 1<<10); err == nil {
		_, _ = io.CopyBuffer(w, struct{ io.Reader }{stream}, make([]byte, 64<<10))
	}
}

// Dismiss returns when the helper's process is gone.
func (s *Standby) Dismiss() {
	closeAll(s.ends[:])
	defer time.AfterFunc(patience, func() { _ = s.cmd.Process.Kill() }).Stop()
	_ = s.cmd.Wait() // the outcome has said it all
}

// Prepare checks the policy against this machine and fills the scratch folder.
// It comes before any command of the crew, which could plant links there.
func (c *Crew) Prepare(ctx context.Context) error {
	args, err := Args(c.Policy, c.Workspace, []string{"-"})
	if err != nil {
		return err
	}
	s, err := c.Start()
	if err != nil {
		return refused(err).Err
	}
	defer s.Dismiss()
	return s.Run(ctx, Order{Args: args, Env: c.Env, Dir: "/", Stdout: io.Discard, Stderr: io.Discard, prepare: true}).Err
}

// wireOrder is an Order as the helper gets it, on a socket and so in no process listing.
type wireOrder struct {
	Args, Env, Set words
	Dir, Scratch   []byte
	Services       []string
	Prepare        bool
}

func (o Order) wire(scratch string) wireOrder {
	return wireOrder{pack(o.Args), pack(o.Env), pack(o.Set), []byte(o.Dir), []byte(scratch), o.Services.helpers(), o.prepare}
}

// words is texts that each end in NUL. As JSON strings they would lose bytes that are not UTF-8.
type words []byte

func pack(texts []string) words {
	var packed bytes.Buffer
	for _, text := range texts {
		packed.WriteString(text)
		packed.WriteByte(0)
	}
	return packed.Bytes()
}

func (w words) unpack() []string {
	texts := strings.Split(string(w), "\x00")
	return texts[:len(texts)-1]
}
