package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/policy/shelltext"
)

type whyCommand struct {
	policyFlags
	JSON bool     `name:"json" help:"Print the verdict as JSON."`
	Act  []string `arg:"" optional:"" sep:"none" help:"read, write, connect or env, then a path, HOST:PORT, URL, socket or name."`
}

func (c *whyCommand) Run(in *invocation) error {
	act := slices.Concat(c.Act, in.argv)
	if len(act) != 2 {
		return fmt.Errorf("%d arguments are not an act: use sbx why read|write|connect|env TARGET", len(act))
	}
	settings, err := c.load(in)
	if err != nil {
		return err
	}
	v, err := explain.Why(settings.Policy, c.Workspace, os.Environ(), act[0], act[1])
	if err != nil {
		return err
	}
	defer in.sayNotice() // what was left out can be the reason for an "allowed" too
	verdict, origin := "allowed", cmp.Or(settings.Origin(v.Flag, v.Entry), "sbx's defaults")
	if !v.Allowed {
		verdict, in.exit = "denied", 1
	} else if v.Masked {
		verdict = "masked"
	}
	if !v.Allowed && v.Action == "env" {
		verdict = "withheld"
	}
	if c.JSON {
		return printJSON(struct {
			explain.Verdict
			Origin string `json:"origin"`
		}{v, origin}, "")
	}
	text := fmt.Sprintf("%s %s: %s\n", verdict, explain.Subject(v.Denial, v.Workspace), shelltext.Printable(v.Reason))
	if v.Rule != "" {
		text += "  rule:  " + shelltext.Printable(v.Rule) + "\n"
	}
	if v.Gets != "" {
		text += "  gets:  " + shelltext.Printable(v.Gets) + "\n"
	}
	text += "  from:  " + shelltext.Printable(origin) + "\n"
	switch {
	case len(v.Allow) > 0:
		text += "  allow: " + explain.Flags(v.Allow, v.Workspace) + "\n"
	case !v.Allowed && v.Entry != "":
		text += "  allow: remove that rule\n"
	case !v.Allowed:
		text += "  allow: no narrow flag does\n"
	}
	if v.Note != "" {
		text += "  note:  " + shelltext.Printable(v.Note) + "\n"
	}
	_, err = fmt.Print(text)
	return err
}
