// Command sbx runs a command under the operating system's own sandbox.
//
// This package holds the flags and the printing. The packages under internal
// serve the subcommands that are more than that.
//
//go:debug updatemaxprocs=0
package main

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sbx/sbx/cmd/sbx/internal/agents"
	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/transform"
)

// subcommand is one verb. Its flags are the fields of what make returns.
type subcommand struct {
	name, help string
	make       func() any
}

var subcommands = []subcommand{
	{"run", "Run a command in the sandbox.", func() any { return new(runCommand) }},
	{"history", "List the runs that changed this workspace.", func() any { return new(historyCommand) }},
	{"diff", "Show what a run changed, as a patch.", func() any { return new(diffCommand) }},
	{"undo", "Put files back as they were before a run.", func() any { return new(undoCommand) }},
	{"why", "Say which rule decides an act, and the flag that changes it.", func() any { return new(whyCommand) }},
	{"learn", "Run a command, and propose the settings that it lacked.", func() any { return new(learnCommand) }},
	{"doctor", "Try each guarantee on this machine.", func() any { return new(doctorCommand) }},
	{"help", "Describe every flag of a command.", func() any { return new(helpCommand) }},
	{"transform", "Print the sandboxed command as JSON, and run nothing.", func() any { return new(transformCommand) }},
	{"trust", "Show the project's .sbx.toml, and let it widen the sandbox.", func() any { return new(trustCommand) }},
	{"pending", "List the questions that wait for an answer.", func() any { return new(pendingCommand) }},
	{"approve", "Answer a question with yes.", func() any { return new(approveCommand) }},
	{"deny", "Answer a question with no.", func() any { return new(denyCommand) }},
	{"hook", "Rewrite an agent's tool call so that it runs in the sandbox.", func() any { return new(hookCommand) }},
	{"setup", "Make the shell links, and print an agent's settings.", func() any { return new(setupCommand) }},
	{"serve", "Offer the sandbox to an MCP client, on standard input and output.", func() any { return new(serveCommand) }},
	{"clean", "Show and free the sandbox's caches and undo journals.", func() any { return new(cleanCommand) }},
	{"completion", "Print the completion script for a shell.", func() any { return new(completionCommand) }},
	{"manual", "Print the man page.", func() any { return new(manualCommand) }},
	{"version", "Print the version, and what it was built from.", func() any { return new(versionCommand) }},
}

// invocation is what every subcommand gets.
type invocation struct {
	launcher transform.Launcher
	// argv is what followed "--". It never passes through the parser, so it
	// stays byte for byte.
	argv []string
	// exit is the status to end with.
	exit int
	// notice is said last, and only if the status is not 0.
	notice string
	// style is how a run is reported.
	style explain.Style
	// fullHelp has --help describe every flag.
	fullHelp bool
}

// growStack gets the stack that a run needs in one step, while there is little to move.
//
//go:noinline
func growStack(at int) byte {
	var frame [24 << 10]byte
	return frame[at]
}

func main() {
	growStack(0)
	runtime.MemProfileRate = 0 // each sample unwinds the stack, and faults its tables in
	in, args := new(invocation), os.Args[1:]
	var err error
	isStandIn := agents.StandInFor(os.Args[0]) != ""
	if isStandIn {
		in.style.ForAgent = true
		err = in.standIn(os.Args[0], args)
	} else {
		in.launcher = transform.Busybox()
		err = in.run(args)
	}
	if err != nil {
		protocol.Say(os.Stderr, err.Error())
		in.exit = protocol.ExitRefused
		if isHook := !isStandIn && len(args) > 0 && args[0] == "hook"; isHook {
			in.exit = agents.ExitBlock
		}
	}
	if in.exit != 0 {
		in.sayNotice()
	}
	os.Exit(in.exit)
}

func (in *invocation) sayNotice() {
	if in.notice != "" {
		protocol.Say(os.Stderr, in.notice)
		in.notice = ""
	}
}

func (in *invocation) run(args []string) error {
	if i := slices.Index(args, "--"); i >= 0 {
		args, in.argv = args[:i], args[i+1:]
	}
	if len(args) == 1 && args[0] == "--version" {
		args = []string{"version"}
	}
	if err := refuseRepeats(args); err != nil {
		return err
	}
	if run := new(runCommand); len(args) > 0 && args[0] == "run" && quickParse(run, args[1:]) {
		return run.Run(in)
	}
	options := []kong.Option{
		kong.Name("sbx"), kong.Description("Run a command under the operating system's own sandbox."),
		kong.Help(in.printHelp),
		kong.KindMapper(reflect.String, kong.MapperFunc(rawString)),
	}
	// Each grammar costs start-up time, so only the one in use is built.
	wanted := subcommands
	if i := slices.IndexFunc(wanted, func(s subcommand) bool { return len(args) > 0 && s.name == args[0] }); i >= 0 {
		wanted = wanted[i : i+1]
	}
	for _, s := range wanted {
		options = append(options, kong.DynamicCommand(s.name, s.help, "", s.make()))
	}
	parser, err := kong.New(&struct{}{}, options...)
	if err != nil {
		return err
	}
	if len(args) == 0 && in.argv == nil {
		args = []string{"--help"}
	}
	ctx, err := parser.Parse(args)
	if err == nil {
		return ctx.Run(in)
	}
	strayWord := in.argv == nil && strings.HasPrefix(err.Error(), "unexpected argument")
	if strayWord && slices.Contains([]string{"run", "learn", "transform"}, args[0]) {
		return fmt.Errorf("%w: put -- before the command, or give it as text with -c", err)
	}
	return fmt.Errorf("%w: see sbx --help", err)
}

// rawString keeps bytes that are not UTF-8, which kong's own mapper replaces.
func rawString(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("text")
	target.SetString(fmt.Sprint(token.Value))
	// It is usually a shell variable that was not set, and the default may be wider.
	if err == nil && token.Value == "" && slices.Contains([]string{"policy", "profile", "config", "audit", "revert", "run", "since"}, ctx.Value.Name) {
		return errors.New("the value is empty: give one, or drop the flag")
	}
	return err
}
