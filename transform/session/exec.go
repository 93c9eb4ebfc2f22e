package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/pool"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/transform"
)

// DefaultTimeout holds where neither the command nor the policy has one.
const DefaultTimeout = 30 * time.Second

const (
	shell = "/bin/sh"
	// maxWord is the longest argument or variable that Linux passes.
	maxWord = 128<<10 - 1
)

// Command is shell text and how to run it.
type Command struct {
	Text string
	// Dir is where it starts. A relative one is taken from the workspace.
	Dir string
	// Env is NAME=VALUE pairs. They pass unfiltered, and have no say in the sandbox.
	Env []string
	// EnvFiles are read as by ReadFile, and filtered as by --env-file.
	EnvFiles []string
	// Stdin is all of its input.
	Stdin []byte
	// Timeout cannot be longer than the policy's.
	Timeout time.Duration
	// Compact strips colours and progress redraws, and counts repeated lines.
	Compact bool
}

// Result is what a command did, and the object that sbx run --json prints.
type Result struct {
	Stdout     string `json:"stdout"`
	Stderr     string `json:"stderr"`
	ExitCode   int    `json:"exit_code"`
	TimedOut   bool   `json:"timed_out"`
	DurationMS int64  `json:"duration_ms"`
	// Denials are never nil. A command can succeed in spite of them.
	Denials []transform.Denial `json:"denials"`
	// Withheld names the variables that the command mentions and did not get whole.
	Withheld []string `json:"withheld,omitempty"`
	// Ended names the processes that outlived the command, and that sbx ended.
	Ended []string `json:"ended,omitempty"`
	// Truncated is set if the middle of a stream was left out.
	Truncated bool `json:"truncated"`
	// SavedBytes is what compaction took out of both streams.
	SavedBytes int64 `json:"saved_bytes,omitempty"`
	// Notice is what sbx has to say: a limit that was hit, a service that has ended.
	Notice string `json:"notice,omitempty"`
	// Effects has the run's id, and the files that it changed.
	transform.Effects
}

// Record calls run with streams that keep at most limit bytes each, and sums up what it did.
func Record(limit int, compact bool, run func(stdout, stderr io.Writer) transform.Result) Result {
	stdout, stderr := newOutput(limit, compact), newOutput(limit, compact)
	began := time.Now()
	outcome := run(stdout, stderr)
	r := Result{
		ExitCode: outcome.ExitCode, TimedOut: outcome.TimedOut, DurationMS: time.Since(began).Milliseconds(),
		Denials: append([]transform.Denial{}, outcome.Denials...), Withheld: outcome.Withheld, Ended: outcome.Ended, Effects: outcome.Effects,
	}
	r.Stdout, r.Stderr = stdout.finish(&r), stderr.finish(&r)
	if outcome.Err != nil {
		r.Note(outcome.Err.Error())
	}
	return r
}

// Note adds to the Notice.
func (r *Result) Note(text string) {
	if r.Notice != "" && text != "" {
		r.Notice += "; "
	}
	r.Notice += text
}

// Exec runs a command, and returns when no process of it is left.
//
// A command that fails or times out is a Result, not an error. The error matches
// transform.ErrRefused if sbx or a person would not have it run. If ctx or the
// session ends first, the Result has the output so far.
func (s *Session) Exec(ctx context.Context, c Command) (Result, error) {
	result := Result{ExitCode: protocol.ExitRefused, Denials: []transform.Denial{}}
	if err := c.check(); err != nil {
		return result, fmt.Errorf("%w: %w", transform.ErrRefused, err)
	}
	question := approval.Request{Tool: "exec", Command: c.Text, Reason: c.circumstances()}
	err := s.call(ctx, question, policy.Request{Op: policy.Execute, Command: c.Text}, c.Env, func(ctx context.Context) error {
		p, withheld, err := s.withEnvFiles(ctx, c.EnvFiles)
		if err != nil {
			return err
		}
		spec := transform.CommandSpec{Program: shell, Args: []string{"-c", "--", c.Text}, Timeout: cmp.Or(c.Timeout, p.Limits.Timeout, DefaultTimeout)}
		result = Record(s.options.MaxOutput, c.Compact, func(stdout, stderr io.Writer) (outcome transform.Result) {
			outcome, err = s.run(ctx, p, spec, pool.Request{Dir: s.absolute(c.Dir), Set: c.Env, Stdin: c.Stdin, Stdout: stdout, Stderr: stderr})
			return outcome
		})
		s.remember(c.Text, result.Effects)
		if len(withheld) > 0 {
			result.Note("withheld from the env files: " + strings.Join(withheld, ", "))
		}
		if result.ExitCode != 0 {
			result.Note(s.services.Ended())
		}
		return err
	})
	return result, err
}

func (c Command) check() error {
	if len(c.Text) > maxWord || strings.ContainsRune(c.Text+c.Dir, 0) {
		return errors.New("the command is over 128 KiB or holds a NUL byte: write it to a file, and run that")
	}
	if c.Timeout < 0 {
		return errors.New("the timeout is negative: give a duration, or 0 for the default")
	}
	for _, entry := range c.Env {
		if name, _, ok := strings.Cut(entry, "="); !ok || name == "" || len(entry) > maxWord || strings.ContainsRune(entry, 0) {
			return fmt.Errorf("variable %.40q is not valid: give NAME=VALUE, under 128 KiB and with no NUL byte", name)
		}
	}
	return nil
}

// circumstances is what a person needs beside the text to judge a command. Values may be secrets.
func (c Command) circumstances() string {
	var parts []string
	if c.Dir != "" {
		parts = append(parts, "in "+c.Dir)
	}
	for _, entry := range c.Env {
		name, _, _ := strings.Cut(entry, "=")
		parts = append(parts, "sets "+name)
	}
	for _, name := range c.EnvFiles {
		parts = append(parts, "with the variables of "+name)
	}
	if len(c.Stdin) > 0 {
		parts = append(parts, "with "+strconv.Itoa(len(c.Stdin))+" bytes of input")
	}
	return strings.Join(parts, ", ")
}

// withEnvFiles reads the files inside the sandbox: a model may have named them,
// and must not get at a hidden file that way.
func (s *Session) withEnvFiles(ctx context.Context, names []string) (p policy.Policy, withheld []string, _ error) {
	p = s.options.Policy
	var fromFiles []string
	for _, name := range names {
		text, err := s.read(ctx, name)
		if err != nil {
			return p, nil, err
		}
		passed, held, err := config.EnvFileText(p, s.options.Env, name, text)
		if err != nil {
			return p, nil, err
		}
		fromFiles, withheld = append(fromFiles, passed...), append(withheld, held...)
	}
	p.Env = append(fromFiles, p.Env...)
	return p, withheld, nil
}
