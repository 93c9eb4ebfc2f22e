package main

import (
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/config"
)

// policyFlags are shared by the subcommands that take a policy.
type policyFlags struct {
	Policy    string   `group:"Policy" placeholder:"NAME" help:"read-only, workspace-write or full-access."`
	Workspace string   `group:"Policy" placeholder:"DIR" env:"SBX_WORKSPACE" help:"The project's folder."`
	Profile   string   `group:"Policy" placeholder:"NAME" help:"Use a named profile ($$SBX_PROFILE)."`
	Config    string   `group:"Policy" placeholder:"FILE" help:"Read one more settings file."`
	Ask       bool     `group:"Policy" help:"Ask a person in place of denying."`
	Audit     string   `group:"Policy" placeholder:"FILE" help:"Append a log of the run."`
	Quiet     bool     `group:"Policy" help:"Print sbx's lines only after a failure."`
	Waive     []string `group:"Policy" placeholder:"NAME" help:"Give up a guarantee."`

	Write     []string `group:"Files" placeholder:"GLOB" sep:"none" help:"Allow writing here too."`
	Read      []string `group:"Files" placeholder:"GLOB" sep:"none" help:"Allow reading a hidden path."`
	DenyWrite []string `group:"Files" placeholder:"GLOB" sep:"none" help:"Protect a path."`
	DenyRead  []string `group:"Files" placeholder:"GLOB" sep:"none" help:"Hide a path."`
	Mask      []string `group:"Files" placeholder:"GLOB" sep:"none" help:"Show a file without its secrets."`
	HideHome  bool     `group:"Files" help:"Close the home folder again."`
	AllowGit  bool     `group:"Files" help:"Allow everyday git, such as commit."`
	AllowGPU  bool     `group:"Files" name:"allow-gpu" help:"Allow the graphics devices."`
	NoUndo    bool     `group:"Files" help:"Keep nothing for sbx undo."`

	Net            bool     `group:"Network" help:"Allow all IP traffic."`
	AllowHost      []string `group:"Network" placeholder:"HOST[:PORT]" sep:"none" help:"Allow a host, or *.host."`
	AllowPort      []uint16 `group:"Network" placeholder:"PORT" help:"Allow a TCP service on loopback."`
	AllowLocalhost bool     `group:"Network" help:"Allow all of loopback, UDP too."`
	AllowSocket    []string `group:"Network" placeholder:"PATH" sep:"none" help:"Allow a unix socket."`

	Env       []string `group:"Environment" placeholder:"NAME[=VALUE]" sep:"none" help:"Pass or set a variable, or pass a glob."`
	StrictEnv bool     `group:"Environment" help:"Pass only known names."`
	EnvFile   []string `group:"Environment" placeholder:"FILE" sep:"none" help:"Set variables, except credentials."`

	Timeout  time.Duration `group:"Limits" placeholder:"30s" help:"Time on the clock."`
	CPUTime  time.Duration `group:"Limits" name:"cpu-time" placeholder:"60s" help:"Processor time."`
	Memory   config.Size   `group:"Limits" placeholder:"2G" help:"Memory."`
	FileSize config.Size   `group:"Limits" placeholder:"1G" help:"Size of any one file."`
	Pids     uint64        `group:"Limits" placeholder:"N" help:"Number of processes."`
	CPUs     uint64        `group:"Limits" name:"cpus" placeholder:"N" help:"Number of processors."`
}

// load returns what the files, the profile and the flags add up to. The zero
// policyFlags stand for a run with no flags. It settles f.Workspace.
func (f *policyFlags) load(in *invocation) (*config.Config, error) {
	c, err := config.Load(f.sources())
	if err == nil {
		f.Workspace = c.Workspace
		in.notice, in.style.Quiet = c.Notice, c.Policy.Quiet
	}
	return c, err
}

func (f *policyFlags) sources() config.Sources {
	p := policy.Policy{
		Mode: policy.Mode(f.Policy), Ask: f.Ask, Quiet: f.Quiet, Audit: f.Audit, Env: f.Env, StrictEnv: f.StrictEnv,
		Write: f.Write, Read: f.Read, DenyWrite: f.DenyWrite, DenyRead: f.DenyRead, Mask: f.Mask,
		HideHome: f.HideHome, AllowGit: f.AllowGit, AllowGPU: f.AllowGPU, NoUndo: f.NoUndo,
		Net: f.Net, AllowHosts: f.AllowHost, AllowPorts: f.AllowPort, AllowLocalhost: f.AllowLocalhost, AllowSockets: f.AllowSocket,
		Limits: policy.Limits{
			Timeout: f.Timeout, CPUTime: f.CPUTime, Memory: uint64(f.Memory), FileSize: uint64(f.FileSize), Pids: f.Pids, CPUs: f.CPUs,
		},
	}
	for _, name := range f.Waive {
		p.Waive = append(p.Waive, policy.Guarantee(name))
	}
	return config.Sources{Workspace: f.Workspace, Profile: f.Profile, File: f.Config, EnvFiles: f.EnvFile, Flags: p}
}
