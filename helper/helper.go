// Package helper applies a policy, starts the command under it, and supervises
// it until no process of it is left.
//
// The helper is a whole process: it takes over signals, children, the umask and
// the working folder. Programs reach it through package transform, and run it
// once, as the last thing that they do.
package helper

import (
	"fmt"
	"io"
	"os"

	"github.com/sbx/sbx/helper/internal/report"
	"github.com/sbx/sbx/policy"
)

// Exit statuses of sbx's own. Any other is the command's, or 128 plus the
// number of the signal that ended it.
const (
	ExitTimeout       = 124
	ExitRefused       = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

// Denial is one thing that the sandbox refused.
type Denial = report.Denial

// Outcome is how a run ended.
type Outcome struct {
	ExitCode int
	TimedOut bool
	// Err is set if the command did not start, or sbx had to end it.
	Err error
	// Denials are latest first.
	Denials []Denial

	workspace string
}

func refused(err error) Outcome { return Outcome{ExitCode: ExitRefused, Err: err} }

// job is one command to run.
type job struct {
	policy    policy.Policy
	workspace string
	argv, env []string
}

// Main runs the helper's command line, without the program's name, and returns
// the exit status. It prints nothing if the command succeeds.
func Main(args, env []string) int {
	j, err := parseArgs(args)
	outcome := refused(err)
	if err == nil {
		j.env = env
		outcome = j.run()
	}
	outcome.Print(os.Stderr)
	return outcome.ExitCode
}

// Print says what went wrong, if sbx had a part in it.
func (o Outcome) Print(w io.Writer) {
	if o.ExitCode == 0 {
		return
	}
	if o.Err != nil {
		Say(w, o.Err.Error())
	}
	if o.TimedOut {
		Say(w, "the command timed out and was ended (allow more time with --timeout)")
	}
	for _, line := range report.Lines(o.Denials, o.workspace) {
		Say(w, line)
	}
}

// Say prints one line in sbx's voice. Whatever it quotes stays text.
func Say(w io.Writer, line string) {
	_, _ = fmt.Fprintln(w, "sbx:", report.Printable(line)) // there is nowhere else to report to
}
