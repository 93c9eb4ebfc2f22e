package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/sbx/sbx/cmd/sbx/internal/doctor"
)

type doctorCommand struct {
	Workspace string   `placeholder:"DIR" env:"SBX_WORKSPACE" help:"The project whose settings count."`
	Profile   string   `placeholder:"NAME" help:"Use a named profile ($$SBX_PROFILE)."`
	Config    string   `placeholder:"FILE" help:"Read one more settings file."`
	Waive     []string `placeholder:"NAME" help:"Give up a guarantee."`
	JSON      bool     `name:"json" help:"Print the findings as JSON."`
	// Inside is how doctor starts itself in the sandbox.
	Inside bool `hidden:""`
}

func (c *doctorCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	if c.Inside {
		return doctor.Probe(os.Stdin, os.Stdout)
	}
	// The trials run elsewhere, so any directory will do.
	settings, err := (&policyFlags{Workspace: cmp.Or(c.Workspace, "."), Profile: c.Profile, Config: c.Config, Waive: c.Waive}).load(in)
	if err != nil {
		return err
	}
	d, err := doctor.Diagnose(in.launcher, settings)
	if err != nil {
		return err
	}
	if !d.OK {
		in.exit = 1
	}
	if c.JSON {
		return printJSON(d, "")
	}
	_, err = fmt.Print(d.Text())
	return err
}
