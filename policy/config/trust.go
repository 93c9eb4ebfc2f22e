package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sbx/sbx/policy/hostenv"
)

// record is all that a trust record holds. One of another version, path or
// content differs from it, and so gives no trust.
func (f *file) record() []byte {
	return fmt.Appendf(nil, "version = 1\npath = %q\nsha256 = \"%x\"\n", f.name, sha256.Sum256(f.raw))
}

// recordPath is "" without a home. Each project has a file, so no lock is needed.
func (f *file) recordPath(env hostenv.Env) string {
	return env.Own(hostenv.State, fmt.Sprintf("trust/%x", sha256.Sum256([]byte(f.name))))
}

func (f *file) isTrusted(env hostenv.Env) bool {
	name := f.recordPath(env)
	info, err := os.Lstat(name)
	if err != nil {
		return false
	}
	stored, _, err := readFile(name, info)
	return err == nil && bytes.Equal(stored, f.record())
}

func (f *file) trustHint() string {
	if f.up == "" {
		return "read it, then run sbx trust"
	}
	return "read it, then run sbx trust in its folder"
}

// Project is a project's file as it was at one moment. Trust is recorded for
// that content, so an edit between showing and trusting gains nothing.
type Project struct {
	Path, Text string

	file   *file
	record string
}

// FindProject reads and checks the file nearest to s.Workspace, for a change of its trust.
func FindProject(s Sources) (*Project, error) {
	env := s.environ()
	// This is for the message. What stops a command is that the records are protected.
	if env.Get("SBX_SANDBOX") != "" {
		return nil, errors.New("trust cannot be changed from inside a sandbox: run sbx trust in your own terminal")
	}
	workspace, err := realWorkspace(s.Workspace)
	if err != nil {
		return nil, err
	}
	files, err := findProjectFiles(workspace, env)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%q has no %s: write one, or name the project with --workspace", workspace, ProjectFile)
	}
	f := files[len(files)-1]
	p := &Project{Path: f.name, file: f, record: f.recordPath(env)}
	if p.record == "" {
		return nil, errors.New("trust has no place to be kept: set HOME or XDG_STATE_HOME to a full path")
	}
	text, err := plainText(f.name, f.raw)
	p.Text = string(text)
	return p, err
}

// Trust lets the file widen the sandbox until it is changed or moved.
func (p *Project) Trust() error {
	return recordError(replaceFile(p.record, p.file.record()))
}

// Revoke undoes Trust.
func (p *Project) Revoke() error {
	if err := os.Remove(p.record); !absent(err) {
		return recordError(err)
	}
	return nil
}

func recordError(err error) error {
	if err != nil {
		return fmt.Errorf("change the trust record: %w: run sbx trust outside any sandbox, with a writable XDG_STATE_HOME", err)
	}
	return nil
}

// replaceFile lets a reader see the old content or the new, never a part.
func replaceFile(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(name), ".new-")
	if err != nil {
		return err
	}
	_, err = temp.Write(content)
	if err = cmp.Or(err, temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), name)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // the first error is the one to report
	}
	return err
}
