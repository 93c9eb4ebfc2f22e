package explain

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

const (
	// maxComplaints is how many error messages a Log keeps, and maxNamed how many of their words are looked up.
	maxComplaints = 256
	maxNamed      = 5000
)

// complaint is an error message of the command, and the directory of the process that wrote it.
type complaint struct{ dir, text string }

// unnamedFiles are read by programs that do not say which file they lack.
var unnamedFiles = []struct{ message, files string }{
	{"could not read Username", "~/.git-credentials ~/.config/git/credentials ~/.netrc"},
	{"could not read Password", "~/.git-credentials ~/.config/git/credentials ~/.netrc"},
	{"Permission denied (publickey", "~/.ssh/id_ed25519 ~/.ssh/id_ecdsa ~/.ssh/id_rsa"},
	{"Unable to locate credentials", "~/.aws/credentials"},
}

// unseenDenials are those that the kernel or the filter makes by itself, by the words that tell of them.
var unseenDenials = []struct {
	subject, verdict string
	request          policy.Request
}{
	{"", "Bad system call", foreignCall},
	{"kill", "Operation not permitted", outsideSignal},
	{"kill", "EPERM", outsideSignal},
	{"socket", "Operation not permitted", policy.Request{Op: policy.SystemCall, Command: "socket"}},
}

var (
	foreignCall   = policy.Request{Op: policy.SystemCall, Command: policy.ForeignCall}
	outsideSignal = policy.Request{Op: policy.Signal, Command: "a process"}
)

// readComplaints notes the paths that the messages name, and returns the acts that they tell of.
func (a *Advisor) readComplaints(complaints []complaint) (acts []policy.Request) {
	a.complained = map[string]bool{}
	var links realpath.Cache
	seen := map[string]bool{}
	note := func(name, dir string) {
		name = hostenv.Absolute(name, dir, a.Home)
		if seen[name] || len(seen) == maxNamed || !path.IsAbs(name) {
			return
		}
		seen[name] = true
		at := links.Follow(name)
		if a.complained[at.Path] = true; at.IsFile() {
			acts = append(acts, policy.Request{Op: policy.Read, Path: at.Path})
		}
	}
	for _, c := range slices.Backward(complaints) {
		for name := range pathsIn(c.text) {
			note(name, c.dir)
		}
		for _, row := range unnamedFiles {
			for name := range strings.FieldsSeq(row.files) {
				if strings.Contains(c.text, row.message) {
					note(name, c.dir)
				}
			}
		}
		for line := range strings.Lines(c.text) {
			for _, row := range unseenDenials {
				if strings.Contains(line, row.subject) && strings.Contains(line, row.verdict) && !slices.Contains(acts, row.request) {
					acts = append(acts, row.request)
				}
			}
		}
	}
	return acts
}

// pathsIn yields each part of a message that could be a path: its words, and what
// lies between quotes or colons, which may have spaces.
func pathsIn(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, separators := range []string{" \t\n\r\x1b'\"`‘’“”«»()[]<>,:;=", "\n'\"`‘’“”:("} {
			for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
				if part = strings.TrimRight(strings.TrimSpace(part), "."); part != "" && !yield(part) {
					return
				}
			}
		}
	}
}

// inferred returns the denials that sbx has not seen, and that the error
// messages, the status or the command line of a failed run point to.
func (a *Advisor) inferred(known []event, complaints []complaint) (events []event) {
	acts := a.readComplaints(complaints)
	if a.Status == statusBadCall && !slices.Contains(acts, foreignCall) {
		acts = append(acts, foreignCall)
	}
	for _, p := range a.Command.paths {
		if q := (policy.Request{Op: policy.Read, Path: realpath.Of(p)}); a.Status != 0 && realpath.Lstat(q.Path).Exists() && !a.tooWide(q.Path) {
			acts = append(acts, q)
		}
	}
	seen, sawSignal := map[string]bool{}, false
	for _, e := range known {
		seen[e.Target()], sawSignal = true, sawSignal || e.Op == policy.Signal
	}
	for _, q := range acts {
		d := a.Policy.Decide(q)
		// A device may be the command's own terminal.
		isDoubtful := d.Rule != nil && (d.Masked || d.Rule.Unreadable || d.Rule.Source == policy.FromDevices)
		if isKnown := seen[q.Target()] || q.Op == policy.Signal && sawSignal; !d.Allowed && !isDoubtful && !isKnown {
			seen[q.Target()] = true
			events = append(events, event{Request: q, Decision: d})
		}
	}
	return events
}

// statusBadCall is 128 plus SIGSYS on Linux, with which the filter ends a program of another architecture.
const statusBadCall = 159
