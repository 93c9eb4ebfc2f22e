package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/config"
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

// The states of a guarantee.
const (
	holds       = "holds"
	waived      = "waived"
	unavailable = "unavailable"
	broken      = "BROKEN"
	untested    = "untested"
)

type finding struct {
	Guarantee string `json:"guarantee"`
	State     string `json:"state"`
	Detail    string `json:"detail"`
}

type diagnosis struct {
	// OK is set if the default policy runs, with the user's waivers, and keeps all else.
	OK         bool      `json:"ok"`
	System     string    `json:"system"`
	Guarantees []finding `json:"guarantees"`
	// Cause is why the default policy cannot run, and Waive the list with which it does.
	Cause string             `json:"cause,omitempty"`
	Waive []policy.Guarantee `json:"waive,omitempty"`
}

func (c *doctorCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	if c.Inside {
		return probeInside()
	}
	settings, err := (&policyFlags{Workspace: c.Workspace, Profile: c.Profile, Config: c.Config, Waive: c.Waive}).load(in)
	if err != nil {
		return err
	}
	if err := (policy.Policy{Waive: settings.Policy.Waive}).Validate(); err != nil {
		return err
	}
	clinic, err := newClinic(in.launcher)
	if err != nil {
		return fmt.Errorf("set up the probes: %w", err)
	}
	defer clinic.close()
	d := diagnose(clinic, settings)
	if !d.OK {
		in.exit = 1
	}
	if c.JSON {
		return printJSON(d, "")
	}
	_, err = fmt.Print(d.text())
	return err
}

// diagnose tries the user's waivers, and then each wider set until one runs.
func diagnose(c *clinic, settings *config.Config) diagnosis {
	d := diagnosis{System: runtime.GOOS + "/" + runtime.GOARCH}
	mine := policy.Policy{Waive: settings.Policy.Waive}
	inside, err := c.examine(mine.Waive)
	if d.OK = err == nil; !d.OK {
		d.Cause = err.Error()
		for _, more := range [][]policy.Guarantee{{policy.Protect}, {policy.Metadata}, {policy.Protect, policy.Metadata}, {policy.Protect, policy.Metadata, policy.Processes}} {
			if inside, err = c.examine(slices.Concat(mine.Waive, more)); err == nil {
				d.Waive = more
				break
			}
		}
	}
	for _, p := range guaranteeProbes() {
		f, g := finding{p.guarantee, holds, "cannot " + p.act}, policy.Guarantee(p.guarantee)
		switch control := p.try(c.site); {
		case mine.Waives(g):
			f.State, f.Detail = waived, "by "+settings.Origin("waive", p.guarantee)
		case inside == nil, slices.Contains(d.Waive, g):
			f.State, f.Detail = unavailable, "see below"
		case inside[p.guarantee] == "":
			f.State, f.Detail, d.OK = broken, "could "+p.act+": do not rely on sbx here, and please report it", false
		case control != nil:
			f.State, f.Detail, d.OK = untested, "the probe fails with no sandbox too: "+control.Error(), false
		}
		d.Guarantees = append(d.Guarantees, f)
	}
	return d
}

func (d diagnosis) text() string {
	var text string
	for _, f := range d.Guarantees {
		text += fmt.Sprintf("%-11s%-13s%s\n", f.Guarantee, f.State, helper.Printable(f.Detail))
	}
	if d.OK {
		return text + "\nThe default policy runs on this machine (" + d.System + ").\n"
	} else if d.Cause == "" {
		return text
	}
	text += "\nThe default policy cannot run: " + helper.Printable(d.Cause) + "\n"
	if len(d.Waive) == 0 {
		return text + "No waiver helps.\n"
	}
	var names []string
	for _, g := range d.Waive {
		names = append(names, string(g))
	}
	return text + fmt.Sprintf("It runs with --waive %s, or with waive = [\"%s\"] in your config.toml.\n", strings.Join(names, ","), strings.Join(names, `", "`))
}
