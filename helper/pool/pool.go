// Package pool is the host's side of helpers that start ahead and wait for their
// command, as those of sessions and services do.
//
// It has no compatibility promise.
package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
)

// patience is how long a helper has to end its tree before it is killed itself.
const patience = 5 * time.Second

// ErrGone means that a Helper had ended before it got its request, so that
// another can be given the same one.
var ErrGone = errors.New("the waiting helper has ended")

// Pool is what the helpers of one session, or of one run with services, share.
type Pool struct {
	// Program is the helper, and Env the environment that Transform gave it.
	Program string
	Env     []string
	// Policy and Workspace are those of the services, and what a helper
	// warms up with. A command's own are in its Request.
	Policy    policy.Policy
	Workspace string
	// Scratch is from MakeScratch, or empty for a policy that does not confine.
	Scratch string
	// Approvals, if set, gets the helpers' questions.
	Approvals *approval.Manager
}

// Request is one command for a Helper.
type Request struct {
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

// Helper is a helper that has started and waits for its one command. It looks
// at the machine anew when that comes, so waiting makes nothing stale. It ends,
// with its command, when this process does.
type Helper struct {
	pool *Pool
	cmd  *exec.Cmd
	// ends are this side's, by the helper's descriptor number.
	ends [5]*os.File
}

// The descriptors of a Helper, after the standard streams.
const (
	requestFD = 3
	askFD     = 4
)

// Start starts a helper. The caller calls Close, with or without Run before.
func (c *Pool) Start() (_ *Helper, err error) {
	args, err := protocol.Args(c.Policy, c.Workspace, []string{"-"})
	if err != nil {
		return nil, err
	}
	s := &Helper{pool: c}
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
		case requestFD, askFD:
			s.ends[fd], theirs[fd], err = protocol.NewChannel()
		default:
			s.ends[fd], theirs[fd], err = os.Pipe()
		}
		if err != nil {
			return nil, fmt.Errorf("connect to a helper: %w", err)
		}
	}
	args = slices.Concat([]string{protocol.Subcommand}, protocol.StandBy(c.Scratch, protocol.ReportTo(requestFD, args)))
	s.cmd = exec.Command(c.Program)
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr, s.cmd.ExtraFiles = theirs[0], theirs[1], theirs[2], theirs[requestFD:askFD]
	if c.relaysQuestions() {
		args, s.cmd.ExtraFiles = protocol.AskThrough(askFD, args), theirs[requestFD:]
	}
	s.cmd.Args, s.cmd.Env = append(s.cmd.Args, args...), append(slices.Clip(c.Env), protocol.BusyboxEntry)
	s.cmd.Dir, s.cmd.SysProcAttr = "/", ownSession()
	if err := s.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start a helper: %w", err)
	}
	return s, nil
}

func (c *Pool) relaysQuestions() bool {
	return c.Approvals != nil && (c.Policy.Ask || len(c.Policy.AskCommands) > 0)
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // a nil one, or a second call, only returns an error
	}
}

// Run returns when no process of the command is left. When ctx ends, so does the command.
func (s *Helper) Run(ctx context.Context, o Request) protocol.Outcome {
	channel := s.ends[requestFD]
	shared := protocol.Shared{Scratch: s.pool.Scratch, Services: o.Services.Identities(), Set: o.Set}
	if err := (protocol.Request{Args: o.Args, Env: o.Env, Dir: o.Dir, Shared: shared, Prepare: o.prepare}).Send(channel); err != nil {
		return protocol.Refused(fmt.Errorf("%w: %w", ErrGone, err))
	}
	var streams sync.WaitGroup
	streams.Go(func() {
		_, _ = s.ends[0].Write(o.Stdin) // a command need not read it
		_ = s.ends[0].Close()
	})
	for i, w := range []io.Writer{o.Stdout, o.Stderr} {
		streams.Go(func() { protocol.Drain(w, s.ends[i+1]) })
	}
	if s.pool.relaysQuestions() {
		streams.Go(func() { s.pool.Approvals.Serve(s.ends[askFD], o.Session) })
	}
	defer context.AfterFunc(ctx, func() {
		protocol.HangUp(channel)
		_ = s.ends[askFD].Close()
		_ = channel.SetReadDeadline(time.Now().Add(patience))
	})()

	var outcome protocol.Outcome
	if err := json.NewDecoder(channel).Decode(&outcome); err != nil {
		_ = s.cmd.Process.Kill()
		outcome = protocol.Refused(fmt.Errorf("%s ended without a report: it was killed, or is not this version of sbx", s.pool.Program))
	}
	closeAll([]*os.File{s.ends[0], s.ends[askFD]})
	for _, stream := range s.ends[1:requestFD] {
		_ = stream.SetReadDeadline(time.Now().Add(protocol.DrainFor))
	}
	streams.Wait()
	return outcome
}

// Close returns when the helper's process is gone.
func (s *Helper) Close() {
	closeAll(s.ends[:])
	defer time.AfterFunc(patience, func() { _ = s.cmd.Process.Kill() }).Stop()
	_ = s.cmd.Wait() // the outcome has said it all
}

// Prepare checks the policy against this machine and fills the scratch directory.
// It comes before any command of the pool, which could plant links there.
func (c *Pool) Prepare(ctx context.Context) error {
	args, err := protocol.Args(c.Policy, c.Workspace, []string{"-"})
	if err != nil {
		return err
	}
	s, err := c.Start()
	if err != nil {
		return protocol.Refused(err).Err
	}
	defer s.Close()
	return s.Run(ctx, Request{Args: args, Env: c.Env, Dir: "/", Stdout: io.Discard, Stderr: io.Discard, prepare: true}).Err
}
