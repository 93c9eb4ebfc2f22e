package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/transform"
)

// systems are the values of --os.
var systems = []string{"linux", "darwin", "windows"}

type transformCommand struct {
	policyFlags
	commandFlags
	OS string `name:"os" placeholder:"NAME" help:"Transform for linux, darwin or windows (default: this system)."`
}

// printedEnv is an ExecEnv for callers in any language.
type printedEnv struct {
	Program string            `json:"program"`
	Args    []string          `json:"args"`
	Cwd     string            `json:"cwd"`
	Env     map[string]string `json:"env"`
	// Timeout is in seconds.
	Timeout       *float64              `json:"timeout"`
	SandboxActive bool                  `json:"sandbox_active"`
	SandboxType   transform.SandboxType `json:"sandbox_type"`
	Supervised    bool                  `json:"supervised"`
	Scratch       string                `json:"scratch,omitempty"`
}

func (c *transformCommand) Run(in *invocation) error {
	if c.OS != "" && !slices.Contains(systems, c.OS) {
		return fmt.Errorf("unknown system %q: use --os linux, darwin or windows", c.OS)
	}
	spec, err := c.spec(in.argv)
	if err != nil {
		return err
	}
	settings, err := c.load(in)
	if err != nil {
		return err
	}
	m := transform.Manager{OS: c.OS}
	if c.OS != "darwin" {
		m.Launcher = in.launcher
	}
	env, err := m.Transform(spec, settings.Policy, c.Workspace)
	if errors.Is(err, transform.ErrMissingExecutable) {
		m.Launcher = in.launcher // a bare sandbox-exec cannot keep this policy
		env, err = m.Transform(spec, settings.Policy, c.Workspace)
	}
	if err != nil {
		return err
	}
	printed, err := printable(env)
	if err != nil {
		return err
	}
	return printJSON(printed, "  ")
}

// printable refuses bytes that are not UTF-8, which JSON would turn into other text.
func printable(e transform.ExecEnv) (printedEnv, error) {
	cwd, err := realpath.Absolute(e.Dir)
	p := printedEnv{e.Program, append([]string{}, e.Args...), cwd, map[string]string{}, nil, e.SandboxActive, e.SandboxType, e.Supervised, e.Scratch}
	if e.Timeout != 0 {
		p.Timeout = new(e.Timeout.Seconds())
	}
	for _, text := range slices.Concat([]string{p.Program, p.Cwd, p.Scratch}, p.Args) {
		if !utf8.ValidString(text) {
			return p, fmt.Errorf("%.80q is not UTF-8, so JSON cannot hold it: use sbx run", text)
		}
	}
	for _, entry := range e.Env {
		name, value, _ := strings.Cut(entry, "=")
		if !utf8.ValidString(entry) {
			return p, fmt.Errorf("the variable %.80q is not UTF-8, so JSON cannot hold it: unset it, or use sbx run", name)
		}
		if name != "" { // Windows keeps each drive's directory under such a name
			p.Env[name] = value
		}
	}
	return p, err
}
