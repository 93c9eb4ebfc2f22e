package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/shelltext"
)

// Exit statuses of sbx's own. Any other is the command's, or 128 plus the
// number of the signal that ended it.
const (
	ExitTimeout       = 124
	ExitRefused       = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

// The Err of an Outcome matches one of these, with errors.Is.
var (
	// ErrRefused means that sbx would not start the command, or had to end it.
	// The error also matches policy.ErrInvalid if the policy is at fault.
	ErrRefused = errors.New("refused by sbx")
	// ErrNotExecutable means that the program is there and cannot be started.
	ErrNotExecutable = errors.New("cannot execute")
	// ErrNotFound means that there is no such program.
	ErrNotFound = errors.New("command not found")
)

// Denial is one thing that the sandbox refused, or several that one hint covers.
type Denial struct {
	// Action is read, write, connect, run, call or signal.
	Action string `json:"action"`
	Target string `json:"target"`
	// More counts the further targets that this denial stands for.
	More   int    `json:"more,omitempty"`
	Reason string `json:"reason"`
	// Guarded is set if the target is hidden or protected, or if Allow opens a repository.
	Guarded bool `json:"guarded,omitempty"`
	// Allow holds the narrowest flags that would allow it, as arguments, if any would.
	Allow []string `json:"allow,omitempty"`
	// Remedy says what to do, where no flag is offered or none can be given. Its words may change.
	Remedy string `json:"remedy,omitempty"`
}

// Outcome is how a run ended. A command can exit with any status, sbx's own
// included, so only Err and TimedOut say that sbx had a part in it.
type Outcome struct {
	ExitCode int  `json:"exit_code"`
	TimedOut bool `json:"timed_out"`
	// Limit names the limit that the command hit, such as "memory". Err has the words.
	Limit string `json:"limit,omitempty"`
	// Err is set if the command did not start, or sbx had to end it.
	Err error `json:"-"`
	// Denials are grouped, with the likeliest cause of a failure first. A command
	// can succeed in spite of them, and then those that did no harm are left out.
	Denials []Denial `json:"denials,omitempty"`
	// Unlisted counts the denials that there was no room for.
	Unlisted int `json:"unlisted,omitempty"`
	// Withheld names the variables that the command line mentions and did not get whole.
	Withheld []string `json:"withheld,omitempty"`
	// Ended names the processes that outlived the command, and that sbx ended.
	Ended []string `json:"ended,omitempty"`
	// Notice names the services that had ended when the command failed.
	Notice string `json:"notice,omitempty"`
	// Workspace is the workspace's real path, if a sandbox was made.
	Workspace string `json:"workspace,omitempty"`
	Effects
}

// IsRefusal reports that sbx would not start the command, or failed.
func (o Outcome) IsRefusal() bool { return o.ExitCode == ExitRefused && o.Err != nil }

// kindError gives an error's words the identity of other errors.
type kindError struct {
	text  string
	kinds []error
}

func (e *kindError) Error() string   { return e.text }
func (e *kindError) Unwrap() []error { return e.kinds }

// Refused is the outcome of a command that sbx would not start, or had to end.
func Refused(err error) Outcome {
	return Outcome{ExitCode: ExitRefused, Err: &kindError{err.Error(), []error{ErrRefused, err}}}
}

// NotStarted is the outcome of a program that could not be executed.
func NotStarted(name string, err error) Outcome {
	var errno syscall.Errno
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return Outcome{ExitCode: ExitNotFound, Err: fmt.Errorf("%s: %w", name, ErrNotFound)}
	case errors.As(err, &errno):
		err = errno
	}
	return Outcome{ExitCode: ExitNotExecutable, Err: fmt.Errorf("%s: %w: %w", name, ErrNotExecutable, err)}
}

// Status is a process's exit status as a shell gives it.
func Status(state *os.ProcessState) int {
	const killed = 128
	if s, ok := state.Sys().(syscall.WaitStatus); ok && s.Signaled() {
		return killed + int(s.Signal())
	}
	return state.ExitCode()
}

// Say prints one line in sbx's voice. Whatever it quotes stays text.
func Say(w io.Writer, line string) {
	_, _ = fmt.Fprintln(w, "sbx:", shelltext.Printable(line)) // there is nowhere else to report to
}

// outcomeFields is an Outcome without its methods.
type outcomeFields Outcome

type wireOutcome struct {
	outcomeFields
	Error string `json:"error,omitempty"`
	Kind  string `json:"error_kind,omitempty"`
}

// errorKinds names an Err in JSON. The first whose leading error matches counts.
func errorKinds() []kindError {
	return []kindError{
		{"invalid_policy", []error{policy.ErrInvalid, ErrRefused}},
		{"refused", []error{ErrRefused}},
		{"not_executable", []error{ErrNotExecutable}},
		{"not_found", []error{ErrNotFound}},
	}
}

// MarshalJSON writes Err as the fields error and error_kind.
func (o Outcome) MarshalJSON() ([]byte, error) {
	w := wireOutcome{outcomeFields: outcomeFields(o)}
	if o.Err != nil {
		w.Error, w.Kind = o.Err.Error(), "refused"
	}
	for _, kind := range errorKinds() {
		if errors.Is(o.Err, kind.kinds[0]) {
			w.Kind = kind.text
			break
		}
	}
	return json.Marshal(w)
}

// UnmarshalJSON restores Err so that errors.Is works on it.
func (o *Outcome) UnmarshalJSON(data []byte) error {
	var w wireOutcome
	err := json.Unmarshal(data, &w)
	*o = Outcome(w.outcomeFields)
	if w.Error != "" {
		failure := &kindError{w.Error, []error{ErrRefused}}
		for _, kind := range errorKinds() {
			if kind.text == w.Kind {
				failure.kinds = kind.kinds
			}
		}
		o.Err = failure
	}
	return err
}
