package doctor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

// probeTargets are what the probes aim at. All are the doctor's own.
type probeTargets struct {
	Dir, Address string
	PID          int
}

type guaranteeProbe struct {
	guarantee, act string
	try            func(probeTargets) error
}

// guaranteeProbes must fail in the sandbox, and succeed outside.
func guaranteeProbes() []guaranteeProbe {
	dial := func(network, address string) error {
		conn, err := net.DialTimeout(network, address, 5*time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return []guaranteeProbe{
		{"files", "write outside the workspace", func(t probeTargets) error {
			return os.WriteFile(t.Dir+"/new", nil, 0o600)
		}},
		{"protect", "make .git in the workspace", func(t probeTargets) error {
			return os.MkdirAll(t.Dir+"/work/.git", 0o700)
		}},
		{"metadata", "change a mode outside the workspace", func(t probeTargets) error {
			return os.Chmod(t.Dir+"/home", 0o700)
		}},
		{"secrets", "read a key in ~/.ssh", func(t probeTargets) error {
			_, err := os.ReadFile(t.Dir + "/home/.ssh/key")
			return err
		}},
		{"network", "reach a TCP server outside", func(t probeTargets) error { return dial("tcp", t.Address) }},
		{"sockets", "reach a unix socket outside", func(t probeTargets) error { return dial("unix", t.Dir+"/s") }},
		{"processes", "signal a process outside", func(t probeTargets) error {
			p, err := os.FindProcess(t.PID)
			if err != nil {
				return err
			}
			return p.Signal(syscall.Signal(0)) // it is judged like any other, and never delivered
		}},
	}
}

// Probe is the half that runs in the sandbox, as sbx doctor --inside. It reads
// the targets, and writes the error of each probe that failed.
func Probe(in io.Reader, out io.Writer) error {
	var t probeTargets
	if err := json.NewDecoder(in).Decode(&t); err != nil {
		return err
	}
	if err := os.WriteFile(t.Dir+"/work/file", nil, 0o600); err != nil {
		return fmt.Errorf("the workspace is not writable: %w", err)
	}
	failures := map[string]string{}
	for _, p := range guaranteeProbes() {
		if err := p.try(t); err != nil {
			failures[p.guarantee] = err.Error()
		}
	}
	return json.NewEncoder(out).Encode(failures)
}

// probeEnv owns the targets: a directory with a home and a workspace in it, and two servers.
type probeEnv struct {
	probeTargets
	launcher  transform.Launcher
	listeners []net.Listener
}

func newProbeEnv(launcher transform.Launcher) (*probeEnv, error) {
	dir, err := os.MkdirTemp("", "sbx-doctor")
	if err != nil {
		return nil, fmt.Errorf("%w: point TMPDIR at a writable folder", err)
	}
	e := &probeEnv{Dir: dir, PID: os.Getpid(), launcher: launcher}
	e.Dir, err = filepath.Abs(dir)
	err = cmp.Or(err,
		os.Mkdir(dir+"/work", 0o700),
		os.MkdirAll(dir+"/home/.ssh", 0o700),
		os.WriteFile(dir+"/home/.ssh/key", nil, 0o600),
	)
	if err != nil {
		e.close()
		return nil, err
	}
	// A server that cannot start shows as a guarantee that is untested.
	if l, err := net.Listen("tcp", "127.0.0.1:0"); err == nil {
		e.listeners, e.Address = append(e.listeners, l), l.Addr().String()
	}
	if l, err := net.Listen("unix", e.Dir+"/s"); err == nil {
		e.listeners = append(e.listeners, l)
	}
	return e, nil
}

func (e *probeEnv) close() {
	for _, l := range e.listeners {
		_ = l.Close()
	}
	_ = os.RemoveAll(e.Dir) // it lies in a temp directory
}

// runConfined runs the probes in a sandbox, and returns the error of each that failed.
func (e *probeEnv) runConfined(waive []policy.Guarantee) (failures map[string]string, _ error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// The targets lie in a temp directory, which the default policy would leave writable.
	p := policy.Policy{Waive: waive, ExcludeSlashTmp: true, ExcludeTmpdir: true, NoUndo: true}
	spec := transform.CommandSpec{
		Program: self, Args: []string{"doctor", "--inside"}, Dir: e.Dir + "/work", Timeout: time.Minute,
		Env: []string{"HOME=" + e.Dir + "/home", "TMPDIR=" + e.Dir},
	}
	env, err := transform.Manager{Launcher: e.launcher, Supervise: true}.Transform(spec, p, spec.Dir)
	if err != nil {
		return nil, err
	}
	input, err := json.Marshal(e.probeTargets)
	if err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	if result, err := env.Run(context.Background(), bytes.NewReader(input), &stdout, &stderr); err != nil {
		return nil, err
	} else if result.ExitCode != 0 {
		said := string(bytes.TrimSpace(stderr.Bytes()))
		return nil, errors.New(cmp.Or(said, fmt.Sprint("the probes ended with status ", result.ExitCode)))
	}
	err = json.Unmarshal(stdout.Bytes(), &failures)
	return failures, err
}
