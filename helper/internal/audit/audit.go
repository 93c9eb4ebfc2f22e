// Package audit appends what a run does to a file of JSON lines.
//
// The format is stored: testdata/v1.jsonl shows each event, and a later release
// may add events and fields but not change these. Keeping the command away from
// the file is the policy's job.
package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/wire"
)

// Version is the format's, and is on every line.
const Version = 1

// Log is one run's part of an audit file. It is safe for concurrent use, and a
// nil Log records nothing.
//
// A method that returns an error has not recorded its event. After the first
// such error all return it, so that a run's lines have no gap.
type Log struct {
	path    string
	run     string
	secrets secrets
	now     func() time.Time
	began   time.Time

	mu   sync.Mutex
	file io.WriteCloser
	// lead ends a line that an earlier run left unfinished.
	lead string
	err  error
}

// Open opens the log at path, which holds no symlink. No line will show any of
// the secret values.
func Open(path string, secret []string) (*Log, error) {
	file, err := openAppend(path)
	if err != nil {
		return nil, fmt.Errorf("cannot write the audit log %s: %w: name a plain file in an existing folder with --audit", path, err)
	}
	l := &Log{path: path, file: file, run: journal.NewID(), secrets: secret, now: time.Now, began: time.Now()}
	if unfinished(file, path) {
		l.lead = "\n"
	}
	return l, nil
}

// Run describes a run at its start.
type Run struct {
	Policy         policy.Policy
	Workspace, Dir string
	Argv           []string
	PID, UID       int
	// Complete is set if every program and every denial will be heard of.
	Complete bool
}

// Start records the run. It comes first.
func (l *Log) Start(r Run) error {
	if l == nil {
		return nil
	}
	w, err := wire.Encode(r.Policy)
	if err != nil {
		return err
	}
	return l.write("start",
		"mode", string(r.Policy.Name()), "waive", append([]policy.Guarantee{}, r.Policy.Waive...), "complete", r.Complete,
		"argv", r.Argv, "dir", r.Dir, "workspace", r.Workspace, "pid", r.PID, "uid", r.UID,
		"policy", decoded(w.Policy), "seccomp", decoded(w.Seccomp), "limits", decoded(w.Limits))
}

func decoded(object string) (tree any) {
	decoder := json.NewDecoder(bytes.NewBufferString(object))
	decoder.UseNumber()
	_ = decoder.Decode(&tree) // Encode wrote it
	return tree
}

// ID is the run's, or "" for a nil Log.
func (l *Log) ID() string {
	if l == nil {
		return ""
	}
	return l.run
}

// Path is where the log lies, or "" for a nil Log.
func (l *Log) Path() string {
	if l == nil {
		return ""
	}
	return l.path
}

// Finish records how the run ended. It returns o, or a refusal if that could not be recorded.
func (l *Log) Finish(o protocol.Outcome) protocol.Outcome {
	limit, failure := o.Limit, ""
	if o.TimedOut {
		limit = "timeout"
	}
	if o.Err != nil {
		failure = o.Err.Error()
	}
	if err := l.Exit(o.ExitCode, limit, failure, effectFields(o.Effects)...); err != nil && !errors.Is(o.Err, err) {
		unlogged := protocol.Refused(err)
		o.ExitCode, o.Err = unlogged.ExitCode, unlogged.Err
	}
	return o
}

// Exec records a program that is about to start. A pid of 0 is the command
// itself, which has none yet.
func (l *Log) Exec(pid int, path string, argv []string, dir string) error {
	return l.write("exec", "pid", pid, "path", path, "argv", argv, "dir", dir)
}

// Denied records an act that the policy does not allow.
func (l *Log) Denied(q policy.Request, d policy.Decision) error {
	return l.write("denied", "action", q.Verb(), "target", q.Target(), "reason", d.Why.String())
}

// Proxied records a host that the allowlist lets through.
func (l *Log) Proxied(q policy.Request) error {
	return l.write("proxied", "host", q.Host, "port", q.Port)
}

// Approval records the answer to a question about q. by says who or what gave
// it, such as "terminal" or "timeout".
func (l *Log) Approval(q policy.Request, approved bool, by string) error {
	return l.write("approval", "action", q.Verb(), "target", q.Target(), "approved", approved, "by", by)
}

// Exit records the end of the run, and closes the log. limit names the one that
// was hit, and failure is what sbx had to say; either may be empty. more is as for write.
func (l *Log) Exit(status int, limit, failure string, more ...any) error {
	if l == nil {
		return nil
	}
	err := l.write("exit", append([]any{"status", status, "duration_ms", l.now().Sub(l.began).Milliseconds(), "limit", limit, "error", failure}, more...)...)
	if closing := l.file.Close(); err == nil && closing != nil {
		return l.failed(closing) // NFS reports a full disk only here
	}
	return err
}

// write takes pairs of a name and a value. Every value passes the redaction
// here, and the line goes out in one write, which O_APPEND keeps whole.
func (l *Log) write(event string, fields ...any) error {
	if l == nil {
		return nil
	}
	line := bytes.NewBuffer(nil)
	fmt.Fprintf(line, `{"v":%d,"time":%q,"run":%q,"event":%q`, Version, l.now().UTC().Format("2006-01-02T15:04:05.000000Z"), l.run, event)
	encoder := json.NewEncoder(line)
	encoder.SetEscapeHTML(false)
	for i := 0; i < len(fields); i += 2 {
		fmt.Fprintf(line, ",%q:", fields[i])
		if err := encoder.Encode(l.secrets.clean(fields[i+1])); err != nil {
			return l.failed(err)
		}
		line.Truncate(line.Len() - len("\n"))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		if _, err := io.WriteString(l.file, l.lead+line.String()+"}\n"); err != nil {
			l.err = l.failed(err)
		}
		l.lead = ""
	}
	return l.err
}

func (l *Log) failed(err error) error {
	return fmt.Errorf("cannot write the audit log %s: %w: make room for it, or name another with --audit", l.path, cause(err))
}
