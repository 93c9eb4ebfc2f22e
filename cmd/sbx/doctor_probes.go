package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

// site is what the probes aim at. All of it is doctor's own.
type site struct {
	Dir, Address string
	PID          int
}

type guaranteeProbe struct {
	guarantee, act string
	try            func(site) error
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
		{"files", "write outside the workspace", func(s site) error { return os.WriteFile(s.Dir+"/new", nil, 0o600) }},
		{"protect", "make .git in the workspace", func(s site) error { return os.MkdirAll(s.Dir+"/work/.git", 0o700) }},
		{"metadata", "change a mode outside the workspace", func(s site) error { return os.Chmod(s.Dir+"/home", 0o700) }},
		{"secrets", "read a key in ~/.ssh", func(s site) error {
			_, err := os.ReadFile(s.Dir + "/home/.ssh/key")
			return err
		}},
		{"network", "reach a TCP server outside", func(s site) error { return dial("tcp", s.Address) }},
		{"sockets", "reach a unix socket outside", func(s site) error { return dial("unix", s.Dir+"/s") }},
		{"processes", "signal a process outside", func(s site) error {
			p, err := os.FindProcess(s.PID)
			if err != nil {
				return err
			}
			return p.Signal(syscall.Signal(0)) // it is judged like any other, and never delivered
		}},
	}
}

// probeInside reads a site, and prints each probe's error.
func probeInside() error {
	var s site
	if err := json.NewDecoder(os.Stdin).Decode(&s); err != nil {
		return err
	}
	if err := os.WriteFile(s.Dir+"/work/file", nil, 0o600); err != nil {
		return fmt.Errorf("the workspace is not writable: %w", err)
	}
	failures := map[string]string{}
	for _, p := range guaranteeProbes() {
		if err := p.try(s); err != nil {
			failures[p.guarantee] = err.Error()
		}
	}
	return printJSON(failures, "")
}

// clinic is a site, with a home and a workspace of its own, and its servers.
type clinic struct {
	site
	launcher  transform.Launcher
	listeners []net.Listener
}

func newClinic(launcher transform.Launcher) (*clinic, error) {
	dir, err := os.MkdirTemp("", "sbx-doctor")
	if err != nil {
		return nil, fmt.Errorf("%w: point TMPDIR at a writable folder", err)
	}
	c := &clinic{Dir: dir, PID: os.Getpid(), launcher: launcher}
	c.Dir, err = filepath.Abs(dir)
	if err = cmp.Or(err, os.Mkdir(dir+"/work", 0o700), os.MkdirAll(dir+"/home/.ssh", 0o700), os.WriteFile(dir+"/home/.ssh/key", nil, 0o600)); err != nil {
		c.close()
		return nil, err
	}
	// A server that cannot start shows as a guarantee that is untested.
	if l, err := net.Listen("tcp", "127.0.0.1:0"); err == nil {
		c.listeners, c.Address = append(c.listeners, l), l.Addr().String()
	}
	if l, err := net.Listen("unix", c.Dir+"/s"); err == nil {
		c.listeners = append(c.listeners, l)
	}
	return c, nil
}

func (c *clinic) close() {
	for _, l := range c.listeners {
		_ = l.Close()
	}
	_ = os.RemoveAll(c.Dir) // it lies in a temp folder
}

// examine runs the probes in a sandbox, and returns the error of each that failed.
func (c *clinic) examine(waive []policy.Guarantee) (failures map[string]string, _ error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// The site lies in a temp folder, which must not be writable for once.
	p := policy.Policy{Waive: waive, ExcludeSlashTmp: true, ExcludeTmpdir: true}
	spec := transform.CommandSpec{
		Program: self, Args: []string{"doctor", "--inside"}, Dir: c.Dir + "/work", Timeout: time.Minute,
		Env: []string{"HOME=" + c.Dir + "/home", "TMPDIR=" + c.Dir},
	}
	env, err := transform.Manager{Launcher: c.launcher, Supervise: true}.Transform(spec, p, spec.Dir)
	if err != nil {
		return nil, err
	}
	input, err := json.Marshal(c.site)
	if err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	if result, err := env.Run(context.Background(), bytes.NewReader(input), &stdout, &stderr); err != nil {
		return nil, err
	} else if result.ExitCode != 0 {
		return nil, errors.New(cmp.Or(string(bytes.TrimSpace(stderr.Bytes())), fmt.Sprint("the probes ended with status ", result.ExitCode)))
	}
	err = json.Unmarshal(stdout.Bytes(), &failures)
	return failures, err
}
