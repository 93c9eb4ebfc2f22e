package main

import (
	"time"

	"github.com/sbx/sbx/policy"
)

// policyFlags are shared by the subcommands that take a policy.
type policyFlags struct {
	Policy    string `placeholder:"NAME" help:"read-only, workspace-write (default) or full-access."`
	Workspace string `placeholder:"DIR" env:"SBX_WORKSPACE" help:"The project's folder (default: the current one)."`

	Write     []string `placeholder:"GLOB" sep:"none" help:"Allow writing here too."`
	Read      []string `placeholder:"GLOB" sep:"none" help:"Allow reading a hidden path."`
	DenyWrite []string `placeholder:"GLOB" sep:"none" help:"Protect a path."`
	DenyRead  []string `placeholder:"GLOB" sep:"none" help:"Hide a path."`

	Net            bool     `help:"Allow all IP traffic."`
	AllowHost      []string `placeholder:"HOST[:PORT]" sep:"none" help:"Allow a host, or *.host, through the proxy."`
	AllowPort      []uint16 `placeholder:"PORT" help:"Allow a TCP service on loopback."`
	AllowLocalhost bool     `help:"Allow all of loopback, UDP too."`
	AllowSocket    []string `placeholder:"PATH" sep:"none" help:"Allow a unix socket."`

	Env     []string      `placeholder:"NAME[=VALUE]" sep:"none" help:"Pass or set a variable."`
	Timeout time.Duration `placeholder:"30s" help:"End the command and its descendants after this long."`
	Waive   []string      `placeholder:"NAME" help:"Give up a guarantee that this machine cannot keep."`
}

func (f *policyFlags) policy() policy.Policy {
	p := policy.Policy{
		Mode: policy.Mode(f.Policy), Write: f.Write, Read: f.Read, DenyWrite: f.DenyWrite, DenyRead: f.DenyRead,
		Net: f.Net, AllowHosts: f.AllowHost, AllowPorts: f.AllowPort, AllowLocalhost: f.AllowLocalhost, AllowSockets: f.AllowSocket,
		Env: f.Env, Limits: policy.Limits{Timeout: f.Timeout},
	}
	for _, name := range f.Waive {
		p.Waive = append(p.Waive, policy.Guarantee(name))
	}
	return p
}
