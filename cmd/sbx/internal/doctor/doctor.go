// Package doctor tries each guarantee on this machine.
//
// It starts sbx itself in a sandbox, where [Probe] attempts one forbidden act for
// each guarantee. The same act is then tried with no sandbox, so that a probe
// that could never succeed does not count as proof. Every target is a file, a
// server or a process of the doctor's own.
package doctor

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/policy/shelltext"
	"github.com/sbx/sbx/transform"
)

// The states of a guarantee.
const (
	holds       = "holds"
	waived      = "waived"
	unavailable = "unavailable"
	broken      = "BROKEN"
	untested    = "untested"
)

// Finding is the state of one guarantee.
type Finding struct {
	Guarantee string `json:"guarantee"`
	State     string `json:"state"`
	Detail    string `json:"detail"`
}

// Diagnosis is what sbx doctor prints. Its JSON is that of --json.
type Diagnosis struct {
	// OK is set if the default policy runs, with the user's waivers, and keeps all else.
	OK         bool      `json:"ok"`
	System     string    `json:"system"`
	Guarantees []Finding `json:"guarantees"`
	// Cause is why the default policy cannot run, and Waive the list with which it does.
	Cause string             `json:"cause,omitempty"`
	Waive []policy.Guarantee `json:"waive,omitempty"`
}

// Diagnose runs the probes with the user's waivers. If the sandbox does not
// start, it looks for the smallest set of further waivers with which it does.
func Diagnose(launcher transform.Launcher, settings *config.Config) (Diagnosis, error) {
	mine := policy.Policy{Waive: settings.Policy.Waive}
	if err := mine.Validate(); err != nil {
		return Diagnosis{}, err
	}
	env, err := newProbeEnv(launcher)
	if err != nil {
		return Diagnosis{}, fmt.Errorf("set up the probes: %w", err)
	}
	defer env.close()

	d := Diagnosis{System: runtime.GOOS + "/" + runtime.GOARCH}
	failures, err := env.runConfined(mine.Waive)
	if d.OK = err == nil; !d.OK {
		d.Cause = err.Error()
		for _, more := range [][]policy.Guarantee{
			{policy.Protect},
			{policy.Metadata},
			{policy.Protect, policy.Metadata},
			{policy.Protect, policy.Metadata, policy.Processes},
		} {
			if failures, err = env.runConfined(slices.Concat(mine.Waive, more)); err == nil {
				d.Waive = more
				break
			}
		}
	}
	for _, p := range guaranteeProbes() {
		f, g := Finding{p.guarantee, holds, "cannot " + p.act}, policy.Guarantee(p.guarantee)
		switch unconfinedErr := p.try(env.probeTargets); {
		case mine.Waives(g):
			f.State, f.Detail = waived, "by "+settings.Origin("waive", p.guarantee)
		case failures == nil, slices.Contains(d.Waive, g):
			f.State, f.Detail = unavailable, "see below"
		case failures[p.guarantee] == "":
			f.State, f.Detail, d.OK = broken, "could "+p.act+": do not rely on sbx here, and please report it", false
		case unconfinedErr != nil:
			f.State, f.Detail, d.OK = untested, "the probe fails with no sandbox too: "+unconfinedErr.Error(), false
		}
		d.Guarantees = append(d.Guarantees, f)
	}
	return d, nil
}

// Text words the diagnosis for a terminal.
func (d Diagnosis) Text() string {
	var text string
	for _, f := range d.Guarantees {
		text += fmt.Sprintf("%-11s%-13s%s\n", f.Guarantee, f.State, shelltext.Printable(f.Detail))
	}
	if d.OK {
		return text + "\nThe default policy runs on this machine (" + d.System + ").\n"
	} else if d.Cause == "" {
		return text
	}
	text += "\nThe default policy cannot run: " + shelltext.Printable(d.Cause) + "\n"
	if len(d.Waive) == 0 {
		return text + "No waiver helps.\n"
	}
	var names []string
	for _, g := range d.Waive {
		names = append(names, string(g))
	}
	return text + fmt.Sprintf("It runs with --waive %s, or with waive = [\"%s\"] in your config.toml.\n", strings.Join(names, ","), strings.Join(names, `", "`))
}
