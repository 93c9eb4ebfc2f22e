package transform

import (
	"io"

	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/protocol"
)

// Result is how a run ended. A command can exit with any status, sbx's own
// included, so only Err and TimedOut say that sbx had a part in it.
//
// In JSON it has the form of the helper's --outcome-fd line.
type Result struct {
	// ExitCode is the command's status, 128 plus the number of the signal that
	// ended it, or one of sbx's own: 124 to 127.
	ExitCode int
	// TimedOut is set if sbx ended the command at its timeout.
	TimedOut bool
	// Limit names the limit that the command hit, such as "memory". Err has the words.
	Limit string
	// Err is set if the command did not start, or sbx had to end it. It matches
	// ErrRefused, ErrNotExecutable or ErrNotFound.
	Err error
	// Denials are grouped, with the likeliest cause of a failure first. A command
	// can succeed in spite of them, and then those that did no harm are left out.
	Denials []Denial
	// Unlisted counts the denials that there was no room for.
	Unlisted int
	// Withheld names the variables that the command line mentions and did not get whole.
	Withheld []string
	// Ended names the processes that outlived the command, and that sbx ended.
	Ended []string
	// Notice names the services that had ended when the command failed.
	Notice string
	// Workspace is the workspace's real path, if a sandbox was made.
	Workspace string
	// Effects has the run's id, and the files that it changed.
	Effects
}

// Denial is one thing that the sandbox refused, or several that one hint covers.
type Denial struct {
	// Action is read, write, connect, run, call or signal.
	Action string `json:"action"`
	// Target is a path, HOST:PORT, a socket or a command.
	Target string `json:"target"`
	// More counts the further targets that this denial stands for.
	More int `json:"more,omitempty"`
	// Reason is for people. Its words may change.
	Reason string `json:"reason"`
	// Guarded is set if the target is hidden or protected, or if Allow opens a repository.
	Guarded bool `json:"guarded,omitempty"`
	// Allow holds the narrowest flags that would allow it, as arguments, if any would.
	Allow []string `json:"allow,omitempty"`
	// Remedy says what to do, where no flag is offered or none can be given. Its words may change.
	Remedy string `json:"remedy,omitempty"`
}

// Print writes the lines that sbx run would.
func (r Result) Print(w io.Writer) { r.PrintAs(w, explain.Style{}) }

// PrintAs is for sbx's own commands. It has no compatibility promise.
func (r Result) PrintAs(w io.Writer, style explain.Style) { style.Print(w, r.outcome()) }

// MarshalJSON writes Err as the fields error and error_kind.
func (r Result) MarshalJSON() ([]byte, error) { return r.outcome().MarshalJSON() }

// UnmarshalJSON restores Err so that errors.Is works on it.
func (r *Result) UnmarshalJSON(data []byte) error {
	var o protocol.Outcome
	err := o.UnmarshalJSON(data)
	*r = ResultOf(o)
	return err
}

// ResultOf is for package session, which talks to helpers itself. It has no compatibility promise.
func ResultOf(o protocol.Outcome) Result {
	r := Result{
		ExitCode: o.ExitCode, TimedOut: o.TimedOut, Limit: o.Limit, Err: o.Err,
		Unlisted: o.Unlisted, Withheld: o.Withheld, Ended: o.Ended, Notice: o.Notice, Workspace: o.Workspace, Effects: effectsOf(o.Effects),
	}
	for _, d := range o.Denials {
		r.Denials = append(r.Denials, Denial(d))
	}
	return r
}

func (r Result) outcome() protocol.Outcome {
	o := protocol.Outcome{
		ExitCode: r.ExitCode, TimedOut: r.TimedOut, Limit: r.Limit, Err: r.Err,
		Unlisted: r.Unlisted, Withheld: r.Withheld, Ended: r.Ended, Notice: r.Notice, Workspace: r.Workspace, Effects: r.effects(),
	}
	for _, d := range r.Denials {
		o.Denials = append(o.Denials, protocol.Denial(d))
	}
	return o
}
