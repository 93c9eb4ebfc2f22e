package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

// commandFlags name the command, beside what follows "--".
type commandFlags struct {
	Command *string `short:"c" placeholder:"TEXT" help:"Run shell text, in place of -- PROG [ARG...]."`
}

func (f *commandFlags) spec(argv []string) (transform.CommandSpec, error) {
	switch {
	case f.Command != nil && len(argv) == 0 && runtime.GOOS == "windows":
		return transform.CommandSpec{Program: "cmd", Args: []string{"/C", *f.Command}}, nil
	case f.Command != nil && len(argv) == 0:
		return transform.CommandSpec{Program: "/bin/sh", Args: []string{"-c", "--", *f.Command}}, nil
	case f.Command == nil && len(argv) > 0:
		return transform.CommandSpec{Program: argv[0], Args: argv[1:]}, nil
	}
	return transform.CommandSpec{}, errors.New("name one command: either -- PROG [ARG...] or -c 'SHELL TEXT'")
}

// noCommand refuses the words after "--", which a subcommand that takes none would drop.
func (in *invocation) noCommand() error {
	if len(in.argv) > 0 {
		return fmt.Errorf("%.40q follows --, and this subcommand takes no command: drop it", in.argv[0])
	}
	return nil
}

type runCommand struct {
	policyFlags
	commandFlags
	Revert   string `placeholder:"WHEN" help:"Undo the changes at the end: on-failure or always."`
	JSON     bool   `group:"Output" name:"json" help:"Print one object with the output, the status and the denials."`
	ForAgent bool   `group:"Output" help:"Name settings in place of flags."`
	outputFlags
}

func (c *runCommand) Run(in *invocation) error {
	spec, err := c.spec(in.argv)
	if err != nil {
		return err
	}
	if !c.JSON && c.outputFlags != (outputFlags{}) {
		return errors.New("--max-output and --compact shape what --json collects: add --json, or drop them")
	}
	settings, err := c.load(in)
	if err != nil {
		return err
	}
	settings.Policy.Revert = policy.Revert(c.Revert)
	if c.JSON {
		return c.runForJSON(in, spec, settings.Policy, c.Workspace)
	}
	in.style.ForAgent = c.ForAgent
	return in.finish(transform.Manager{}.Enter(spec, settings.Policy, c.Workspace))
}

// finish reports a run as sbx run does.
func (in *invocation) finish(result transform.Result, err error) error {
	result.PrintAs(os.Stderr, in.style)
	in.exit = result.ExitCode
	return err
}
