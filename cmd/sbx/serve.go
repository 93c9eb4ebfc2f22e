package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/sbx/sbx/cmd/internal/handover"
)

const (
	// serverName is a program of its own, since linking the MCP SDK would slow every run.
	serverName = "sbx-serve"
	// modelOutput is about what a model's context can spare for one stream.
	modelOutput = 64 << 10
)

type serveCommand struct {
	policyFlags
	outputFlags
}

func (c *serveCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	settings, err := c.load(in)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find sbx's own binary: %w", err)
	}
	beside := filepath.Join(filepath.Dir(self), serverName)
	server, err := exec.LookPath(beside)
	if err != nil {
		if server, err = exec.LookPath(serverName); err != nil {
			return fmt.Errorf("%s is neither beside sbx nor on PATH: build ./cmd/%[1]s, and put it at %q", serverName, beside)
		}
	}
	s := handover.Settings{Sbx: self, Workspace: c.Workspace, Policy: settings.Policy, MaxOutput: c.limit(modelOutput), Compact: c.Compact}
	// The next server would run whatever a command left there.
	s.Policy.Settings = append(s.Policy.Settings, beside, server)
	env, err := s.Environ(os.Environ())
	if err != nil {
		return err
	}
	in.sayNotice()
	return fmt.Errorf("start %q: %w", server, syscall.Exec(server, []string{serverName}, env))
}
