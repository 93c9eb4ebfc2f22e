package main

import (
	"cmp"
	"io"
	"math"

	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

// outputFlags shape output that sbx collects.
type outputFlags struct {
	MaxOutput config.Size `group:"Output" placeholder:"1M" help:"Keep this much of each stream: its head and its tail."`
	Compact   bool        `group:"Output" help:"Strip colours and redraws, and count repeated lines."`
}

func (f outputFlags) limit(usual int) int { return cmp.Or(int(min(f.MaxOutput, math.MaxInt32)), usual) }

// runForJSON prints the result of a command, whatever its status. Only a refusal is an error.
func (f outputFlags) runForJSON(in *invocation, spec transform.CommandSpec, p policy.Policy, workspace string) (err error) {
	var outcome transform.Result
	result := session.Record(f.limit(session.DefaultMaxOutput), f.Compact, func(stdout, stderr io.Writer) transform.Result {
		outcome, err = transform.Manager{}.EnterWith(spec, p, workspace, transform.EnterOptions{Stdout: stdout, Stderr: stderr})
		return outcome
	})
	if outcome.ExitCode == protocol.ExitRefused {
		err = outcome.Err
	}
	if err != nil {
		return err
	}
	if result.ExitCode != 0 {
		result.Note(outcome.Notice)
		result.Note(in.notice)
	}
	return printJSON(result, "")
}
