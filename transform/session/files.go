package session

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strconv"
	"strings"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/pool"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

// DefaultMaxFile is the largest file that ReadFile returns.
const DefaultMaxFile = 16 << 20

// ErrTooLarge is the error of ReadFile for a file over Options.MaxFile.
var ErrTooLarge = errors.New("file too large")

// File calls are commands in the sandbox, so that no link and no race gives them
// more than a command has. With command -p, nothing on the user's PATH runs.
const (
	readScript  = `[ -e "$1" ] || exit 10; [ -f "$1" ] || exit 11; command -p cat <"$1"`
	writeScript = `[ ! -e "$1" ] || [ -f "$1" ] || exit 11; [ -d "${1%/*}/" ] || command -p mkdir -p "${1%/*}" && command -p cat >"$1"`

	exitMissing = 10
	exitNotFile = 11
)

// FileError is how ReadFile and WriteFile fail. It matches fs.ErrNotExist and
// fs.ErrPermission where those apply.
type FileError struct {
	Op, Path string
	Err      error
	// Denials are set if the policy is the cause.
	Denials []transform.Denial
}

func (e *FileError) Unwrap() error { return e.Err }

func (e *FileError) Error() string {
	text := fmt.Sprintf("%s %q: %v", e.Op, e.Path, e.Err)
	if len(e.Denials) > 0 {
		text += ": " + e.Denials[0].Reason
	}
	return text
}

// ReadFile returns a regular file that a command could read.
func (s *Session) ReadFile(ctx context.Context, path string) (data []byte, err error) {
	question := approval.Request{Tool: "read_file", Command: path}
	err = s.call(ctx, question, policy.Request{Op: policy.Read, Path: s.absolute(path)}, nil, func(ctx context.Context) (err error) {
		data, err = s.read(ctx, path)
		return err
	})
	return data, err
}

// WriteFile writes a regular file that a command could write, and makes its
// missing directories. Like os.WriteFile, it writes in place.
func (s *Session) WriteFile(ctx context.Context, path string, data []byte) error {
	question := approval.Request{Tool: "write_file", Command: path, Reason: strconv.Itoa(len(data)) + " bytes"}
	return s.call(ctx, question, policy.Request{Op: policy.Write, Path: s.absolute(path)}, nil, func(ctx context.Context) error {
		return s.fileCall(ctx, s.options.Policy, "write", writeScript, path, data, io.Discard)
	})
}

func (s *Session) read(ctx context.Context, path string) ([]byte, error) {
	p := s.options.Policy
	// For the reason of a denial. It takes the broker, which a waiver may stand in for.
	p.ReportReads = p.ReportReads || runtime.GOOS == "linux" && len(p.Waive) == 0
	content := &capped{room: s.options.MaxFile}
	err := s.fileCall(ctx, p, "read", readScript, path, nil, content)
	if content.room < 0 {
		err = &FileError{Op: "read", Path: path, Err: fmt.Errorf("%w: over %d bytes: read a part of it with a command", ErrTooLarge, s.options.MaxFile)}
	}
	if err != nil {
		return nil, err
	}
	return content.data, nil
}

func (s *Session) fileCall(ctx context.Context, p policy.Policy, op, script, path string, stdin []byte, stdout io.Writer) error {
	const maxPath = 4096
	if path == "" || len(path) > maxPath || strings.ContainsRune(path, 0) || strings.HasSuffix(path, "/") {
		return &FileError{Op: op, Path: path[:min(len(path), maxPath)], Err: fmt.Errorf("%w: name a file", fs.ErrInvalid)}
	}
	p.AskCommands, p.DenyCommands = nil, nil // they are about programs that the caller chooses
	spec := transform.CommandSpec{Program: shell, Args: []string{"-c", script, op, s.absolute(path)}, Timeout: DefaultTimeout}
	if p.Ask { // the caller cannot name a timeout that leaves room for a person
		spec.Timeout += cmp.Or(p.AskTimeout, approval.DefaultTimeout)
	}
	stderr := &capped{room: 2 * maxPath}
	outcome, err := s.run(ctx, p, spec, pool.Request{Dir: "/", Set: []string{"LC_ALL=C"}, Stdin: stdin, Stdout: stdout, Stderr: stderr})
	s.remember(op+" "+path, outcome.Effects)
	if err == nil && outcome.ExitCode == 0 {
		return nil
	}
	return &FileError{op, path, cmp.Or(err, outcome.Err, fileFailure(outcome, stderr.data)), outcome.Denials}
}

func fileFailure(outcome transform.Result, stderr []byte) error {
	// The shell, cat and mkdir all end their message with the system's words.
	words := string(bytes.TrimSpace(stderr[bytes.LastIndexByte(stderr, ':')+1:]))
	switch {
	case outcome.TimedOut:
		return context.DeadlineExceeded
	case outcome.ExitCode == exitMissing:
		return fs.ErrNotExist
	case outcome.ExitCode == exitNotFile:
		return errors.New("not a regular file")
	case words == "Permission denied", words == "Operation not permitted":
		return fs.ErrPermission
	}
	return errors.New(cmp.Or(strings.ToLower(words), "status "+strconv.Itoa(outcome.ExitCode)))
}

// capped is a buffer that fails once its room is used up.
type capped struct {
	data []byte
	room int
}

func (c *capped) Write(p []byte) (int, error) {
	if c.room -= len(p); c.room < 0 {
		return 0, ErrTooLarge
	}
	c.data = append(c.data, p...)
	return len(p), nil
}
