package main

import (
	"fmt"
	"os"

	"github.com/sbx/sbx/cmd/sbx/internal/agents"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/transform"
)

// pinFlags fix the policy of an agent's commands.
type pinFlags struct {
	Workspace string `placeholder:"DIR" env:"SBX_WORKSPACE" help:"The project's folder."`
	Profile   string `placeholder:"NAME" env:"SBX_PROFILE" help:"Use a named profile."`
}

func (f pinFlags) pin(in *invocation) agents.Pin {
	load := func(workspace, profile string) (policy.Policy, error) {
		settings, err := (&policyFlags{Workspace: workspace, Profile: profile}).load(in)
		if err != nil {
			return policy.Policy{}, err
		}
		return settings.Policy, nil
	}
	return agents.Pin{Workspace: f.Workspace, Profile: f.Profile, Load: load, Find: f.findWorkspace}
}

// findWorkspace returns the workspace for an agent that works in dir.
func (f pinFlags) findWorkspace(dir string) (string, error) {
	settings, err := config.Load(config.Sources{Dir: dir, Profile: f.Profile})
	if err != nil {
		return "", err
	}
	return settings.Workspace, nil
}

type hookCommand struct {
	Agent string `arg:"" help:"claude, codex, gemini or crush."`
	pinFlags
}

func (c *hookCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	reply, err := agents.Hook(c.Agent, c.pin(in), os.Stdin)
	if err != nil || reply == nil {
		return err
	}
	return printJSON(reply, "")
}

type setupCommand struct {
	Agent string `arg:"" help:"claude, codex, gemini, crush, opencode, aider or goose."`
	Dir   string `placeholder:"DIR" help:"Where the links go, in place of sbx's state folder."`
	pinFlags
}

func (c *setupCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	instructions, err := agents.Setup(c.Agent, c.Dir, c.pin(in))
	if err != nil {
		return err
	}
	protocol.Say(os.Stderr, instructions.Note)
	if instructions.Settings != nil {
		return printJSON(instructions.Settings, "  ")
	}
	_, err = fmt.Println(instructions.Command)
	return err
}

// standIn runs a shell in the sandbox, when sbx was started by a shell's name.
func (in *invocation) standIn(program string, args []string) error {
	shell, err := agents.StandIn(program, args)
	if err != nil {
		return err
	}
	if shell.Workspace == "" {
		if shell.Workspace, err = (pinFlags{}).findWorkspace(shell.Dir); err != nil {
			return err
		}
	}
	settings, err := (&policyFlags{Workspace: shell.Workspace, Env: shell.Env}).load(in)
	if err != nil {
		return err
	}
	p := settings.Policy
	if p.Confines() {
		p.DenyWrite = append(p.DenyWrite, shell.DenyWrite...)
	}
	if p.Confines() && len(shell.Args) > 0 {
		var tidy func()
		p.Bookkeeping, tidy = agents.PrepareBookkeeping(shell.Args[len(shell.Args)-1])
		defer tidy()
		p.Read = append(p.Read, agents.Snapshot(shell.Args[len(shell.Args)-1])...)
	}
	spec := transform.CommandSpec{Program: shell.Program, Args: shell.Args, Env: shell.LoginEnv(p)}
	return in.finish(transform.Manager{}.Enter(spec, p, shell.Workspace))
}
