package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sbx/sbx/cmd/sbx/internal/agents"
	"github.com/sbx/sbx/cmd/sbx/internal/manual"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/shelltext"
)

type helpCommand struct {
	Command []string `arg:"" optional:"" help:"The command to describe."`
}

func (c *helpCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	in.fullHelp = len(c.Command) > 0
	return in.run(append(c.Command, "--help"))
}

func (in *invocation) printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	return manual.Help(options, ctx, in.fullHelp)
}

type manualCommand struct{}

func (*manualCommand) Run(in *invocation, ctx *kong.Context) error {
	app, err := in.wholeGrammar(ctx)
	if err != nil {
		return err
	}
	b := thisBuild()
	_, err = fmt.Print(manual.Page(app, b.version, b.date))
	return err
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCommand) Run(in *invocation, ctx *kong.Context) error {
	app, err := in.wholeGrammar(ctx)
	if err != nil {
		return err
	}
	_, err = fmt.Print(manual.Completion(c.Shell, app, choices))
	return err
}

// choices lists the values that sbx checks itself, and not by kong's enum tag.
func choices(command, value string) (words []string) {
	switch value {
	case "policy":
		return []string{string(policy.ReadOnly), string(policy.WorkspaceWrite), string(policy.FullAccess)}
	case "waive":
		for _, g := range policy.Waivable() {
			words = append(words, string(g))
		}
	case "os":
		return systems
	case "agent":
		if command == "hook" {
			return agents.HookNames()
		}
		return agents.Names()
	}
	return words
}

// wholeGrammar models every subcommand, where ctx has only the one in use. The
// program is named as it was called, so that a renamed sbx leaves the
// completions and the page of another "sbx" alone.
func (in *invocation) wholeGrammar(ctx *kong.Context) (*kong.Application, error) {
	if err := in.noCommand(); err != nil {
		return nil, err
	}
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	needsQuotes := shelltext.Quote(name) != name
	if needsQuotes || name[0] == '-' || strings.Contains(name, "=") {
		return nil, fmt.Errorf("the program's name %q is not a plain word: rename it, with letters, digits and ._- only", name)
	}
	options := []kong.Option{kong.Name(name), kong.Description(ctx.Model.Help)}
	for _, s := range subcommands {
		options = append(options, kong.DynamicCommand(s.name, s.help, "", s.make()))
	}
	parser, err := kong.New(&struct{}{}, options...)
	if err != nil {
		return nil, err
	}
	return parser.Model, nil
}
