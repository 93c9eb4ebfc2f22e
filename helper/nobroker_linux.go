//go:build amd64 || arm64

package helper

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/internal/spawn"
	"github.com/sbx/sbx/helper/internal/supervise"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/seccomp"
)

// startWithoutBroker runs a policy on the floor alone. What would go to the
// broker is refused, unless the guarantee that it bears on is waived.
func (box *sandbox) startWithoutBroker(c spawn.Command, options seccomp.Options, why string) (int, error) {
	p := box.policy.Policy
	if what, way := box.beyondWaivers(); what != "" {
		return 0, fmt.Errorf("cannot %s: %s: %s", what, why, way)
	}
	if needed := box.neededWaivers(); slices.ContainsFunc(needed, func(g string) bool { return !p.Waives(policy.Guarantee(g)) }) {
		list, servers := strings.Join(needed, ","), ""
		if !p.Net && !slices.Contains(needed, string(policy.Network)) {
			servers = " (a command that runs servers needs network too)"
		}
		return 0, fmt.Errorf("cannot keep every guarantee: %s: run with --waive %s%s", why, list, servers)
	}
	if path := box.unwritable(); path != "" {
		return 0, fmt.Errorf("cannot make %q writable: %s: grant only folders that exist and hold no denied path", path, why)
	}
	options.Features &^= seccomp.TrapWrites | seccomp.TrapReads | seccomp.TrapExec | seccomp.TrapSends | seccomp.NoPidfdGetfd
	options.Features |= seccomp.NoBroker
	floor := box.floor
	if p.Waives(policy.Network) {
		options.Features |= seccomp.OpenNetwork
		floor.CloseTCP = false
	}
	if !p.Waives(policy.Sockets) && box.floorJudgesSockets() {
		floor.CloseUnix, floor.Sockets = true, box.policy.Sockets
	}
	if p.Waives(policy.Sockets) || floor.CloseUnix {
		options.Features |= seccomp.OpenSockets
	}
	if p.Waives(policy.Processes) {
		options.Features = options.Features&^(seccomp.TrapSignals|seccomp.TrapOwners) | seccomp.OpenProcesses
	}
	c.Jail.Ruleset = floor.Ruleset
	c.Jail.Filter, c.Jail.Flags = seccomp.Native().Filter(options), 0
	return supervise.StartBare(c)
}

// floorJudgesSockets reports whether Landlock can open the command's own unix sockets and
// those that the policy names, and no others. It can grant only what is there at the start.
func (box *sandbox) floorJudgesSockets() bool {
	missing := func(socket string) bool { return !realpath.Exists(socket) }
	return box.floor.ABI >= landlock.ABIUnix && !slices.ContainsFunc(box.policy.Sockets, missing)
}

// beyondWaivers says what cannot be done without a broker, whatever is waived.
func (box *sandbox) beyondWaivers() (what, way string) {
	switch p := box.policy.Policy; {
	case !box.floor.SeesTruncation():
		return fmt.Sprintf("keep the guarantee files on Landlock ABI %d", box.floor.ABI), "use Linux 6.2 or later"
	case len(p.ProxiedHosts()) > 0:
		return "make the proxy the only way out", "drop --allow-host and credentials, and use --net if every host may be reached"
	case len(p.DenyCommands) > 0 || p.Audit != "" || p.Ask || p.ReportReads:
		return "watch the command or hold its calls", "drop deny_command, --audit and --ask"
	case box.floor.ScopesSignals() && slices.ContainsFunc(p.AllowSockets, func(name string) bool { return name[0] == '@' }):
		return "open an abstract socket", "drop --allow-socket @NAME"
	}
	return "", ""
}

// neededWaivers are the guarantees that the floor cannot keep under this policy.
func (box *sandbox) neededWaivers() (names []string) {
	p := box.policy.Policy
	for _, g := range []struct {
		name   policy.Guarantee
		needed bool
	}{
		{policy.Protect, p.Name() != policy.ReadOnly}, // Landlock has no deny rule
		{policy.Metadata, true},
		{policy.Secrets, box.floor.TrapReads},
		{policy.Network, !p.Net && (len(p.AllowPorts) > 0 || p.AllowLocalhost)}, // a filter cannot read an address
		{policy.Sockets, len(p.AllowSockets) > 0 && !box.floorJudgesSockets()},
		{policy.Processes, !box.floor.ScopesSignals()},
	} {
		if g.needed {
			names = append(names, string(g.name))
		}
	}
	return names
}

// unwritable returns a path that the user has made writable and the floor cannot grant.
func (box *sandbox) unwritable() string {
	for _, rule := range box.policy.Rules {
		asked := rule.Effect == policy.Writable && (rule.Source == policy.FromUser || rule.Source == policy.FromWorkspace)
		if asked && !box.floor.Writes(rule.Path) {
			return rule.Path
		}
	}
	return ""
}
