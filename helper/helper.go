// Package helper applies a policy, starts the command under it, and supervises
// it until no process of it is left.
//
// [Run] is the one way in: the command line, --json, sbx learn, the stand-ins,
// the library, sessions and the server all end there, some by way of [Main].
//
// The helper is a whole process: it takes over signals, children, the umask and
// the working directory. Programs reach it through package transform, and run it
// once, as the last thing that they do. It has no compatibility promise.
package helper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/internal/audit"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/helper/internal/prompt"
	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/pattern"
	"github.com/sbx/sbx/policy/realpath"
)

// Job is one command to run.
type Job struct {
	Policy policy.Policy
	// Workspace, if relative, is taken from the current directory.
	Workspace string
	Argv      []string
	// Env is the helper's environment, with the values that the policy sets.
	Env []string
	// Stdout and Stderr, if set, get the command's output in place of this process's streams.
	Stdout, Stderr io.Writer
	// ExplainAll has denied reads seen too, and every denial explained whether the command fails or not.
	ExplainAll bool

	// questions, if set, leads to the host program that answers them.
	questions *os.File
	shared    protocol.Shared
	// standsBy is set for a session's helper, whose command comes by a request.
	standsBy bool
	// descriptors are those that the command inherits beside its standard streams.
	descriptors []int
	// id names the run in the audit log and the undo journal.
	id string
}

// Main runs the helper's command line, without the program's name, and returns
// the exit status.
func Main(args, env []string) int {
	if len(args) == 3 && args[1] == protocol.EndMarked && proc.EndMarked(args[2]) {
		return 0
	}
	in, parseErr := protocol.Parse(args)
	channel, channelErr := in.OutcomeChannel()
	questions, askErr := in.AskChannel()
	j := Job{Policy: in.Policy, Workspace: in.Workspace, Argv: in.Argv, Env: env, questions: questions}
	var outcome protocol.Outcome
	if err := cmp.Or(channelErr, parseErr, askErr); err != nil {
		outcome = protocol.Refused(err)
	} else if channel != nil && in.StandBy != "" {
		outcome = standBy(channel, j, in.StandBy)
	} else {
		outcome = Run(j)
	}
	if channel == nil || json.NewEncoder(channel).Encode(outcome) != nil {
		explain.Style{Quiet: in.Policy.Quiet}.Print(os.Stderr, outcome)
	}
	return outcome.ExitCode
}

// Run runs a job, and prints nothing but its questions.
func Run(j Job) protocol.Outcome {
	// Whoever can start a setuid host could otherwise run anything as its owner.
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return protocol.Refused(errors.New("sbx must not run setuid or setgid: remove those bits from its binary"))
	}
	var err error
	if j.Workspace, err = realpath.Absolute(j.Workspace); err != nil {
		return protocol.Refused(err)
	}
	// It is never nil, which os/exec would take for this process's environment.
	j.Env = slices.DeleteFunc(append([]string{}, j.Env...), func(entry string) bool { return entry == protocol.BusyboxEntry })
	j.Policy = j.Policy.WithoutValues()
	log, err := j.context().OpenAudit(j.Policy, j.Argv, j.shared.Set)
	if err != nil {
		return protocol.Refused(err)
	}
	// A run that sbx goes on to refuse is logged too.
	j.id = cmp.Or(log.ID(), journal.NewID())
	o := runLogged(j, log)
	o.Run = j.id
	return log.Finish(o)
}

func (j Job) context() setup.Context { return setup.Context{Workspace: j.Workspace, Env: j.Env} }

// observers are those who hear of a run. Each is nil unless the policy calls for it.
type observers struct {
	log       *audit.Log
	approvers *prompt.Approvers
}

func runLogged(j Job, log *audit.Log) protocol.Outcome {
	p, to := &j.Policy, observers{log: log}
	// The floor denies a read without a word, and cannot allow one that is approved later.
	logsReads, asksAboutFiles := log != nil && setup.HasBroker(*p), p.Ask && p.Confines()
	p.ReportReads = p.ReportReads || j.ExplainAll || logsReads || asksAboutFiles
	if err := checkDenyCommand(*p, j.Argv[0], j.Argv, log); err != nil {
		return protocol.Refused(err)
	}
	if p.Revert != "" && !setup.HasBroker(*p) {
		return protocol.Refused(errors.New("cannot revert: only on Linux does sbx see what a command changes: drop --revert"))
	}
	stderr, restore, err := redirect(j.Stdout, j.Stderr)
	if err != nil {
		return protocol.Refused(fmt.Errorf("capture the output: %w", err))
	}
	defer restore()
	if j.questions != nil || p.Ask || len(p.AskCommands) > 0 {
		to.approvers = prompt.NewApprovers(j.questions, stderr, p.AskTimeout)
		defer to.approvers.Close()
		if err := to.approvers.ApproveCommand(p.AskCommands, j.Argv, log); err != nil {
			return protocol.Refused(err)
		}
	}
	if len(p.Services) > 0 {
		return executeWithServices(j, to)
	}
	return execute(j, to)
}

// checkDenyCommand applies deny_command to argv, under one of its program's names.
func checkDenyCommand(p policy.Policy, program string, argv []string, log *audit.Log) error {
	q := policy.Execution(program, argv[1:])
	matched, denied := pattern.MatchCommand(p.DenyCommands, q.Command)
	way := "remove that from the config to allow it"
	// Only the broker sees what the command goes on to start.
	if !denied && !setup.HasBroker(p) {
		matched, denied = pattern.MatchCommandLine(p.DenyCommands, argv)
		way = "leave that command out of the arguments, even where it is only quoted"
	}
	if !denied {
		return nil
	}
	d := policy.Decision{Why: policy.ByDenyCommand.With(matched)}
	return cmp.Or(log.Denied(q, d), fmt.Errorf("denied run %s: %s: %s", argv[0], d.Why, way))
}
