package manual

import (
	"slices"

	"github.com/alecthomas/kong"
)

// Choices returns the words that a subcommand's flag or argument takes, or nil
// if it takes any. It covers the values that kong's model does not list.
type Choices func(command, value string) []string

// Completion returns the completion script for bash, zsh or fish.
func Completion(shell string, app *kong.Application, choices Choices) string {
	switch shell {
	case "bash":
		return bashCompletion(app, choices)
	case "zsh":
		return zshCompletion(app, choices)
	}
	return fishCompletion(app, choices)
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
	words              []string
	files, directories bool
}

// argumentOffers has one offer for each of a subcommand's arguments.
func (choices Choices) argumentOffers(command *kong.Node) (offers []offer) {
	switch command.Name {
	case "why":
		return []offer{{words: []string{"read", "write", "connect", "env"}}, {files: true}}
	case "help":
		return []offer{{words: verbsOf(command.Parent)}}
	}
	for _, argument := range command.Positional {
		offers = append(offers, choices.offerFor(command, argument))
	}
	return offers
}

func verbsOf(top *kong.Node) (verbs []string) {
	for _, command := range top.Children {
		verbs = append(verbs, command.Name)
	}
	return verbs
}

// offerFor goes by the placeholder where a value has no fixed choices.
func (choices Choices) offerFor(command *kong.Node, v *kong.Value) (o offer) {
	kind := ""
	if v.Flag != nil {
		kind = v.Flag.PlaceHolder
	}
	switch words := choices(command.Name, v.Name); {
	case v.Enum != "":
		o.words = v.EnumSlice()
	case words != nil:
		o.words = words
	case kind == "DIR":
		o.directories = true
	case kind == "FILE", kind == "GLOB", kind == "PATH":
		o.files = true
	}
	return o
}
