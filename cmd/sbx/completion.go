package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sbx/sbx/policy"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCommand) Run(in *invocation, ctx *kong.Context) error {
	switch c.Shell {
	case "bash":
		return in.describe(ctx, bashCompletion)
	case "zsh":
		return in.describe(ctx, zshCompletion)
	}
	return in.describe(ctx, fishCompletion)
}

// describe prints what render makes of the whole grammar, of which ctx has only
// the subcommand in use. The program is named as it was called, so that a
// renamed sbx leaves the completions and the page of another "sbx" alone.
func (in *invocation) describe(ctx *kong.Context, render func(*strings.Builder, *kong.Application)) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	if shellLine([]string{name}) != name || name[0] == '-' || strings.Contains(name, "=") {
		return fmt.Errorf("the program's name %q is not a plain word: rename it, with letters, digits and ._- only", name)
	}
	options := []kong.Option{kong.Name(name), kong.Description(ctx.Model.Help)}
	for _, s := range subcommands {
		options = append(options, kong.DynamicCommand(s.name, s.help, "", s.make()))
	}
	parser, err := kong.New(&struct{}{}, options...)
	if err != nil {
		return err
	}
	var text strings.Builder
	render(&text, parser.Model)
	_, err = fmt.Print(text.String())
	return err
}

// flagsOf returns the flags that a subcommand shows, its parent's too.
func flagsOf(command *kong.Node) []*kong.Flag { return slices.Concat(command.AllFlags(true)...) }

func spellings(f *kong.Flag) []string {
	if f.Short != 0 {
		return []string{"--" + f.Name, "-" + string(f.Short)}
	}
	return []string{"--" + f.Name}
}

// offer is what a shell proposes for a value. The zero offer is nothing.
type offer struct {
	words          []string
	files, folders bool
}

// argumentOffers has one offer for each of a subcommand's arguments.
func argumentOffers(command *kong.Node) (offers []offer) {
	switch command.Name {
	case "why":
		return []offer{{words: []string{"read", "write", "connect"}}, {files: true}}
	case "help":
		return []offer{{words: verbsOf(command.Parent)}}
	}
	for _, argument := range command.Positional {
		offers = append(offers, offerFor(command, argument))
	}
	return offers
}

func verbsOf(top *kong.Node) (verbs []string) {
	for _, command := range top.Children {
		verbs = append(verbs, command.Name)
	}
	return verbs
}

func offerFor(command *kong.Node, v *kong.Value) (o offer) {
	kind := ""
	if v.Flag != nil {
		kind = v.Flag.PlaceHolder
	}
	switch {
	case v.Enum != "":
		o.words = v.EnumSlice()
	case v.Name == "policy":
		o.words = []string{string(policy.ReadOnly), string(policy.WorkspaceWrite), string(policy.FullAccess)}
	case v.Name == "waive":
		for _, g := range policy.Waivable() {
			o.words = append(o.words, string(g))
		}
	case v.Name == "os":
		o.words = systems
	case v.Name == "agent":
		for _, r := range recipes {
			if _, err := dialectOf(r.agent); err == nil || command.Name != "hook" {
				o.words = append(o.words, r.agent)
			}
		}
	case kind == "DIR":
		o.folders = true
	case kind == "FILE", kind == "GLOB", kind == "PATH":
		o.files = true
	}
	return o
}
