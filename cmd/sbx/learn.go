package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy/shelltext"
	"github.com/sbx/sbx/transform"
)

type learnCommand struct {
	policyFlags
	commandFlags
}

func (c *learnCommand) Run(in *invocation) error {
	spec, err := c.spec(in.argv)
	if err != nil {
		return err
	}
	settings, err := c.load(in)
	if err != nil {
		return err
	}
	if !settings.Policy.Confines() {
		return fmt.Errorf("%s denies nothing, so there is nothing to learn: use --policy workspace-write", settings.Policy.Name())
	}
	// The command's output goes to stderr, so that stdout is the proposal alone.
	outcome, err := transform.Manager{}.EnterWith(spec, settings.Policy, c.Workspace, transform.EnterOptions{Stdout: os.Stderr, ExplainAll: true})
	if err != nil {
		return err
	}
	in.exit = outcome.ExitCode
	transform.Result{ExitCode: outcome.ExitCode, Err: outcome.Err, TimedOut: outcome.TimedOut, Notice: outcome.Notice, Ended: outcome.Ended}.Print(os.Stderr)
	text := propose(outcome, explain.HeldBack(settings.Policy, os.Environ()))
	switch {
	case len(outcome.Denials) == 0 && outcome.Err == nil:
		protocol.Say(os.Stderr, "nothing was denied")
	case text != "" && outcome.ExitCode != 0:
		protocol.Say(os.Stderr, "the command failed, and may need more once it gets further: add these, run sbx trust, and learn again")
	}
	_, err = os.Stdout.WriteString(text)
	return err
}

// proposed is the settings that flags stand for, with what each value is needed for.
type proposed struct {
	keys   []string
	values map[string][]string
	needs  map[[2]string]string
}

func (p *proposed) add(o transform.Result, flags []string, need string) {
	for s := range explain.Settings(flags, o.Workspace) {
		key, value := s.Key, s.Value
		if p.values == nil {
			p.values, p.needs = map[string][]string{}, map[[2]string]string{}
		}
		if p.values[key] == nil {
			p.keys = append(p.keys, key)
		}
		if _, seen := p.needs[[2]string{key, value}]; !seen {
			p.values[key], p.needs[[2]string{key, value}] = append(p.values[key], value), need
		}
	}
}

// toml starts each line with prefix.
func (p *proposed) toml(prefix string) string {
	var text strings.Builder
	slices.Sort(p.keys)
	for _, key := range p.keys {
		values := slices.Sorted(slices.Values(p.values[key]))
		if !(explain.Setting{Key: key, Value: values[0]}).IsList() {
			fmt.Fprintf(&text, "%s%s = %s # %s\n", prefix, key, values[0], p.needs[[2]string{key, values[0]}])
			continue
		}
		fmt.Fprintf(&text, "%s%s = [\n", prefix, key)
		for _, value := range values {
			fmt.Fprintf(&text, "%s  %s, # %s\n", prefix, value, p.needs[[2]string{key, value}])
		}
		text.WriteString(prefix + "]\n")
	}
	return text.String()
}

// propose words an outcome as additions to .sbx.toml. What is guarded comes as comments.
func propose(o transform.Result, heldBack map[string]string) string {
	var plain, guarded, variables proposed
	var hopeless strings.Builder
	for _, d := range o.Denials {
		switch subject := explain.Subject(protocol.Denial(d), o.Workspace); {
		case len(d.Allow) == 0:
			fmt.Fprintf(&hopeless, "#   %s: %s\n", subject, shelltext.Printable(d.Reason))
		case explain.NamesWorkspace(d.Allow):
			fmt.Fprintf(&hopeless, "#   %s: run with %s\n", subject, explain.Flags(d.Allow, ""))
		case d.Guarded:
			guarded.add(o, d.Allow, subject+": "+shelltext.Printable(d.Reason))
		default:
			plain.add(o, d.Allow, subject)
		}
	}
	// No process can see which variables another one reads.
	for name, why := range heldBack {
		if slices.Contains(o.Withheld, name) {
			why += ", and the command is likely to need it"
		}
		variables.add(o, []string{"--env", name}, why)
	}
	var parts []string
	for _, part := range []struct{ title, text string }{
		{"Additions to .sbx.toml. They apply after sbx trust.", plain.toml("")},
		{"WARNING: these are hidden or protected. Allow one only if you know why it is needed.", guarded.toml("# ")},
		{"These variables were withheld. Pass one only if the command needs it and may see it.", variables.toml("# ")},
		{"No narrow setting allows these:", hopeless.String()},
	} {
		if part.text != "" {
			parts = append(parts, "# "+part.title+"\n"+part.text)
		}
	}
	if o.Unlisted > 0 {
		parts = append(parts, fmt.Sprintf("# The earliest %d denials are left out: there were too many.\n", o.Unlisted))
	}
	return strings.Join(parts, "\n")
}
