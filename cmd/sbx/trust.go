package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/policy/shelltext"
)

type trustCommand struct {
	Workspace string `placeholder:"DIR" env:"SBX_WORKSPACE" help:"The project's folder."`
	Revoke    bool   `help:"Take the trust back."`
}

func (c *trustCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	project, err := config.FindProject(config.Sources{Workspace: c.Workspace})
	if err != nil {
		return err
	}
	if c.Revoke {
		return project.Revoke()
	}
	// Showing comes first: a file that could not be shown is not trusted.
	for line := range strings.Lines(project.Text) {
		if _, err := fmt.Printf("  %s\n", visible(strings.TrimSuffix(line, "\n"))); err != nil {
			return err
		}
	}
	for _, note := range project.Misses() {
		protocol.Say(os.Stderr, note)
	}
	if err := project.Trust(); err != nil {
		return err
	}
	_, err = fmt.Printf("trusted %q until it changes (undo with sbx trust --revoke)\n", project.Path)
	return err
}

// visible keeps a file from hiding a part of itself with terminal or bidi controls. Tabs stay.
func visible(line string) string {
	parts := strings.Split(line, "\t")
	for i, part := range parts {
		parts[i] = shelltext.Printable(part)
	}
	return strings.Join(parts, "\t")
}
