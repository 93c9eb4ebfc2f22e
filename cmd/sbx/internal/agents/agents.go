// Package agents puts sbx in front of the commands of coding agents.
//
// An agent that has hooks calls [Hook], which rewrites each command so that it
// starts with sbx run. Any other is given a stand-in: a link to sbx with a
// shell's name, whose arguments [StandIn] turns into a command. [Setup] makes
// the links and the agent's settings. The recipes are in package autorun.
//
// The package only works out what to run. It confines nothing itself.
package agents

import (
	"os"
	"slices"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/autorun"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
)

// Pin fixes the policy of an agent's commands, wherever the agent changes directory to.
type Pin struct {
	Workspace, Profile string
	// Load returns the policy that the settings give for a workspace and a profile.
	Load func(workspace, profile string) (policy.Policy, error)
	// Find returns the workspace for work in dir, where nobody has named one.
	Find func(dir string) (string, error)

	// confines is known once the pin is resolved.
	confines bool
}

// resolve makes the workspace absolute, checks the settings, and returns the pin as flags.
func (pin *Pin) resolve() (flags []string, err error) {
	if pin.Workspace != "" {
		if pin.Workspace, err = realpath.Absolute(pin.Workspace); err != nil {
			return nil, err
		}
		flags = append(flags, "--workspace="+pin.Workspace)
	}
	if pin.Profile != "" {
		flags = append(flags, "--profile="+pin.Profile)
	}
	p, err := pin.Load(pin.Workspace, pin.Profile)
	if pin.confines = p.Confines(); err == nil && pin.Workspace != "" && pin.confines {
		err = resolve.Check(p, resolve.Host{Workspace: pin.Workspace, Env: os.Environ()})
	}
	return flags, err
}

// Names returns the agents that [Setup] knows.
func Names() (names []string) {
	for _, agent := range autorun.Agents() {
		names = append(names, agent.Name)
	}
	return names
}

// HookNames returns the agents that [Hook] knows.
func HookNames() []string {
	return slices.DeleteFunc(Names(), func(agent string) bool { return autorun.RecipeFor(agent).Hook == nil })
}
