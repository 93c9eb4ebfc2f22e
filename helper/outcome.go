package helper

import (
	"encoding/json"
	"errors"
	"io"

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

// Denial is one thing that the sandbox refused.
type Denial = report.Denial

// Outcome is how a run ended. A command can exit with any status, sbx's own
// included, so only Err and TimedOut say that sbx had a part in it.
type Outcome struct {
	ExitCode int  `json:"exit_code"`
	TimedOut bool `json:"timed_out"`
	// Limit names the limit that the command hit, such as "memory". Err has the words.
	Limit string `json:"limit,omitempty"`
	// Err is set if the command did not start, or sbx had to end it.
	Err error `json:"-"`
	// Denials are grouped after a failure, with the likeliest cause first. A
	// command can succeed in spite of them, and then they are latest first.
	Denials []Denial `json:"denials,omitempty"`
	// Unlisted counts the denials that there was no room for.
	Unlisted int `json:"unlisted,omitempty"`
	// Withheld names the variables that a failed command line mentions and did not get.
	Withheld []string `json:"withheld,omitempty"`
	// Notice names the services that had ended when the command failed.
	Notice string `json:"notice,omitempty"`
	// Workspace is the workspace's real path, if a sandbox was made.
	Workspace string `json:"workspace,omitempty"`
}

// kindError gives an error's words the identity of other errors.
type kindError struct {
	text  string
	kinds []error
}

func (e *kindError) Error() string   { return e.text }
func (e *kindError) Unwrap() []error { return e.kinds }

func refused(err error) Outcome {
	return Outcome{ExitCode: ExitRefused, Err: &kindError{err.Error(), []error{ErrRefused, err}}}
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
	if o.Notice != "" {
		Say(w, o.Notice)
	}
	for _, line := range o.explanation() {
		Say(w, line)
	}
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
