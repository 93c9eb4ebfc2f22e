// Package session is what an agent holds to run commands and touch files under
// one policy, for as long as a conversation lasts.
//
// Each call gets a sandbox of its own, resolved when the call comes. The calls
// of a session share its scratch directory, its cache and its services. Nothing
// falls back to the host: where there is no sandbox, calls fail.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/pool"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/transform"
)

// ErrStopped is the error of a call that comes after Stop, or that Stop ended.
var ErrStopped = errors.New("the session has been stopped")

// standbys is how many helpers are kept waiting: one for the next call, and one
// for a call that follows before the first has been replaced.
const standbys = 2

// Options describe a session. Only Launcher has to be set.
type Options struct {
	// Launcher is needed under full-access too, to end what a command leaves behind.
	Launcher transform.Launcher
	Policy   policy.Policy
	// Workspace is the project's directory; empty means the current one.
	Workspace string
	// Key names the session in questions. Sessions with one key share a cache.
	Key string
	// Env is what the policy filters; nil means this process's environment.
	Env []string
	// MaxOutput bounds each stream of a command, in bytes. Zero means DefaultMaxOutput.
	MaxOutput int
	// MaxFile bounds ReadFile, in bytes. Zero means DefaultMaxFile.
	MaxFile int
	// Approvals gets the questions that the policy raises. Without it they go to sbx pending.
	Approvals *approval.Manager
	// ApproveAll has Approvals approve each call before it starts.
	ApproveAll bool
}

// Session is safe for concurrent use.
type Session struct {
	options  Options
	kind     transform.SandboxType
	helpers  pool.Pool
	services *pool.Services

	life context.Context
	end  context.CancelFunc
	// busy counts the calls, and the helpers that are being replaced.
	busy sync.WaitGroup
	stop sync.Once

	mu      sync.Mutex
	waiting []*pool.Helper
	// starting counts the helpers on their way into waiting.
	starting int
	// runs are those that changed files, oldest first.
	runs []Run
}

// New checks the policy against this machine and starts its services. ctx
// bounds that, and not the session, which lasts until Stop or the end of this process.
func New(ctx context.Context, o Options) (_ *Session, err error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	s := &Session{options: o}
	env, err := s.transform(o.Policy, transform.CommandSpec{Program: shell})
	if err != nil {
		return nil, err
	}
	s.kind = env.SandboxType
	s.helpers = pool.Pool{Program: env.Program, Env: env.Env, Policy: o.Policy, Workspace: o.Workspace, Approvals: o.Approvals}
	if err = s.makeScratch(); err == nil {
		err = s.helpers.Prepare(ctx)
	}
	if err == nil {
		s.services, err = s.helpers.StartServices(ctx, o.Key)
	}
	if err != nil {
		return nil, errors.Join(err, s.helpers.RemoveScratch())
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.busy.Go(s.refill)
	return s, nil
}

func (o *Options) complete() (err error) {
	if o.ApproveAll && o.Approvals == nil {
		return fmt.Errorf("%w: calls need approval, and there is no one to ask: set Options.Approvals", policy.ErrInvalid)
	}
	if o.MaxOutput < 0 || o.MaxFile < 0 {
		return fmt.Errorf("%w: MaxOutput or MaxFile is negative: give a size, or 0 for the default", policy.ErrInvalid)
	}
	if o.Workspace, err = realpath.Absolute(o.Workspace); err != nil {
		return err
	}
	if info, err := os.Stat(o.Workspace); err != nil || !info.IsDir() {
		return fmt.Errorf("%w: workspace %q is not a folder: name an existing one", policy.ErrInvalid, o.Workspace)
	}
	if o.Env = slices.Clone(o.Env); o.Env == nil {
		o.Env = os.Environ()
	}
	if o.Key != "" {
		o.Policy.CacheKey += strconv.QuoteToASCII(o.Key)
	}
	o.MaxOutput, o.MaxFile = cmp.Or(o.MaxOutput, DefaultMaxOutput), cmp.Or(o.MaxFile, DefaultMaxFile)
	return nil
}

// Type returns what confines the commands: transform.NoSandbox under full-access.
func (s *Session) Type() transform.SandboxType { return s.kind }

// WorkingDirectory returns the workspace, from which relative paths are taken.
func (s *Session) WorkingDirectory() string { return s.options.Workspace }

// Stop ends the calls under way and the services, and returns when no process
// of the session is left and its scratch directory is gone.
func (s *Session) Stop() (err error) {
	s.stop.Do(func() {
		s.mu.Lock()
		s.end()
		s.mu.Unlock()
		s.busy.Wait()
		for _, standby := range s.waiting {
			standby.Close()
		}
		s.services.Stop()
		err = s.helpers.RemoveScratch()
	})
	return err
}

func (s *Session) makeScratch() (err error) {
	o := &s.options
	if !o.Policy.Confines() {
		return nil
	}
	if err = s.helpers.MakeScratch(); err != nil {
		return fmt.Errorf("%w: %w", transform.ErrCreationFailed, err)
	}
	// This one policy grants no scratch directory, but it does grant TMPDIR.
	if o.Policy.Name() == policy.WorkspaceWrite && runtime.GOOS == "linux" {
		o.Env = hostenv.Env(o.Env).With("TMPDIR=" + s.helpers.Scratch)
		var env transform.ExecEnv
		env, err = s.transform(o.Policy, transform.CommandSpec{Program: shell})
		s.helpers.Env = env.Env
	}
	return err
}

func (s *Session) transform(p policy.Policy, spec transform.CommandSpec) (transform.ExecEnv, error) {
	p.Services, spec.Env = nil, s.options.Env // they are the session's, not a command's
	return transform.Manager{Launcher: s.options.Launcher, Supervise: true}.Transform(spec, p, s.options.Workspace)
}

// absolute takes ~ as a command would. It leaves ".." to the kernel, since it may follow a symlink.
func (s *Session) absolute(path string) string {
	return hostenv.Absolute(path, s.options.Workspace, hostenv.Env(s.options.Env).Home())
}

type labelKey struct{}

// Labelled returns a context whose calls put label in place of the session's
// key in their questions, so that a notifier can tell which call asks.
func Labelled(ctx context.Context, label string) context.Context {
	return context.WithValue(ctx, labelKey{}, label)
}

func (s *Session) label(ctx context.Context) string {
	label, _ := ctx.Value(labelKey{}).(string)
	return cmp.Or(label, s.options.Key)
}

// call runs do once it is approved, with a context that Stop ends too. act
// and set are for the audit log.
func (s *Session) call(ctx context.Context, question approval.Request, act policy.Request, set []string, do func(context.Context) error) error {
	s.mu.Lock()
	if s.life.Err() != nil {
		s.mu.Unlock()
		return ErrStopped
	}
	s.busy.Add(1)
	s.mu.Unlock()
	defer s.busy.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(ErrStopped) })()
	if s.options.ApproveAll && ctx.Err() == nil {
		question.Session = s.label(ctx)
		if limit := s.options.Policy.AskTimeout; limit != 0 {
			question.Expires = time.Now().Add(min(limit, cmp.Or(s.options.Approvals.Timeout, limit)))
		}
		answer := s.options.Approvals.Ask(ctx, question)
		if err := s.helpers.LogApproval(act, question, answer, slices.Concat(s.options.Env, set)); err != nil {
			return err
		} else if !answer.Approved && ctx.Err() == nil {
			return fmt.Errorf("%w: %s was not approved (%s)", transform.ErrRefused, question.Tool, answer.By)
		}
	}
	return do(ctx)
}

// run gives a command to a helper. The error says that it did not run to its end.
func (s *Session) run(ctx context.Context, p policy.Policy, spec transform.CommandSpec, request pool.Request) (transform.Result, error) {
	outcome := protocol.Outcome{ExitCode: protocol.ExitRefused}
	env, err := s.transform(p, spec)
	if err != nil {
		return transform.ResultOf(outcome), err
	}
	request.Args, request.Services, request.Session = env.Args, s.services, s.label(ctx)
	request.Env = append(env.Env, environ.ForAudit(p, request.Set, request.Set)...) // so that the log leaves out their secrets too
	// Those that were waiting may have been killed, and then have run nothing.
	for tries := 0; tries <= standbys && ctx.Err() == nil; tries++ {
		standby, err := s.take()
		if err != nil {
			return transform.ResultOf(outcome), fmt.Errorf("%w: %w", transform.ErrRefused, err)
		}
		outcome = standby.Run(ctx, request)
		s.busy.Go(func() {
			standby.Close()
			s.refill()
		})
		if !errors.Is(outcome.Err, pool.ErrGone) {
			break
		}
	}
	outcome = explain.NoteWithheld(outcome, spec.Args, s.options.Env, slices.Concat(env.Env, request.Set))
	switch {
	case outcome.ExitCode != 0 && ctx.Err() != nil:
		return transform.ResultOf(outcome), context.Cause(ctx)
	case outcome.ExitCode == protocol.ExitRefused:
		return transform.ResultOf(outcome), outcome.Err
	}
	return transform.ResultOf(outcome), nil
}

func (s *Session) take() (*pool.Helper, error) {
	s.mu.Lock()
	if len(s.waiting) == 0 {
		s.mu.Unlock()
		return s.helpers.Start()
	}
	defer s.mu.Unlock()
	standby := s.waiting[0]
	s.waiting = s.waiting[1:]
	return standby, nil
}

// refill runs after a command, with which it would otherwise compete.
func (s *Session) refill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.life.Err() == nil && len(s.waiting)+s.starting < standbys {
		s.starting++
		s.mu.Unlock()
		standby, err := s.helpers.Start()
		s.mu.Lock()
		if s.starting--; err != nil {
			return // the next call meets it too, and reports it
		}
		s.waiting = append(s.waiting, standby)
	}
}
