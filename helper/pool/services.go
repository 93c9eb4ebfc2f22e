package pool

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
)

const (
	// serviceWait is how long a service has to listen, and listenEvery how often that is checked.
	serviceWait = time.Minute
	listenEvery = 10 * time.Millisecond
	// tailSize is how much of a service's output is kept for a message.
	tailSize = 400
)

// Services are a policy's services, each under a helper of its own.
type Services struct {
	stop    context.CancelFunc
	running sync.WaitGroup
	all     []*service
}

type service struct {
	policy.Service
	// helper is the identity of its helper's process.
	helper string
	output tail
	// ended is closed once outcome is set.
	ended   chan struct{}
	outcome protocol.Outcome
}

// StartServices starts the policy's services in turn, each once the one before
// listens. ctx bounds the start alone. session names them in questions.
func (c *Pool) StartServices(ctx context.Context, session string) (*Services, error) {
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Services{stop: stop}
	for _, spec := range c.Policy.Services {
		v, err := s.start(life, c, spec, session)
		if err == nil {
			err = v.await(ctx, c.Policy.Confines())
		}
		if err != nil {
			s.Stop()
			return nil, protocol.Refused(fmt.Errorf("service %.40q %w", spec.Name, err)).Err
		}
	}
	return s, nil
}

func (s *Services) start(life context.Context, c *Pool, spec policy.Service, session string) (*service, error) {
	if spec.Port == 0 || spec.Command == "" || strings.ContainsRune(spec.Command, 0) {
		return nil, fmt.Errorf("is an %w: give it a command and a port", policy.ErrInvalid)
	}
	if portIsHeld(spec.Port) {
		return nil, fmt.Errorf("cannot have port %d, which another program holds: stop that, or choose another port", spec.Port)
	}
	p := c.Policy
	p.Revert = "" // a service always ends by a signal
	p.Services, p.Limits.Timeout = nil, 0
	args, err := protocol.Args(p, c.Workspace, []string{"/bin/sh", "-c", "--", spec.Command})
	if err != nil {
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	waiting, err := c.Start()
	if err != nil {
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	v := &service{Service: spec, helper: identity(waiting.cmd.Process.Pid), ended: make(chan struct{})}
	request := Request{Args: args, Env: c.Env, Dir: c.Workspace, Services: &Services{all: s.all}, Session: session, Stdout: &v.output, Stderr: &v.output}
	s.all = append(s.all, v)
	s.running.Go(func() {
		defer waiting.Close()
		defer close(v.ended)
		v.outcome = waiting.Run(life, request)
	})
	return v, nil
}

func (v *service) await(ctx context.Context, confined bool) error {
	tick, late := time.NewTicker(listenEvery), time.After(serviceWait)
	defer tick.Stop()
	for !listens(v.helper, v.Port, confined) {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return fmt.Errorf("was given up on: %w", ctx.Err())
		case <-v.ended:
			return fmt.Errorf("ended before it listened on port %d (%s): fix its command, and keep it in the foreground", v.Port, v.cause())
		case <-late:
			return fmt.Errorf("does not listen on port %d after %v (output: %s): check its port", v.Port, serviceWait, cmp.Or(v.output.String(), "none"))
		}
	}
	return nil
}

// cause says why a service has ended.
func (v *service) cause() string {
	parts := []string{"status " + strconv.Itoa(v.outcome.ExitCode)}
	if v.outcome.Err != nil {
		parts = append(parts, v.outcome.Err.Error())
	}
	if output := v.output.String(); output != "" {
		parts = append(parts, output)
	}
	return strings.Join(append(parts, explain.Lines(v.outcome)...), "; ")
}

// Ended names each service that has ended, with the cause, or returns "".
func (s *Services) Ended() string {
	var lines []string
	for _, v := range s.all {
		select {
		case <-v.ended:
			lines = append(lines, fmt.Sprintf("service %.40q has ended (%s)", v.Name, v.cause()))
		default:
		}
	}
	return strings.Join(lines, "; ")
}

// Stop returns when no process of any service is left.
func (s *Services) Stop() {
	s.stop()
	s.running.Wait()
}

// Identities names the helpers that run the services.
func (s *Services) Identities() (identities []string) {
	if s != nil {
		for _, v := range s.all {
			identities = append(identities, v.helper)
		}
	}
	return identities
}

// answers reports whether anything takes connections on a loopback port.
func answers(port uint16) bool {
	for _, host := range []string{"127.0.0.1", "::1"} {
		if conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(int(port))), time.Second); err == nil {
			_ = conn.Close()
			return true
		}
	}
	return false
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (l *tail) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p[max(len(p)-tailSize, 0):]...)
	l.text = l.text[max(len(l.text)-tailSize, 0):]
	return len(p), nil
}

func (l *tail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(string(l.text))
}
