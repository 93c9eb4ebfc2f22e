package main

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy/config"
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
		if _, err := fmt.Printf("  %s\n", strings.Map(visible, strings.TrimSuffix(line, "\n"))); err != nil {
			return err
		}
	}
	if err := project.Trust(); err != nil {
		return err
	}
	_, err = fmt.Printf("trusted %q until it changes (undo with sbx trust --revoke)\n", project.Path)
	return err
}

// visible keeps a file from hiding a part of itself with terminal or bidi controls.
func visible(r rune) rune {
	if r == '\t' || unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}
