// Package seatbelt turns a resolved policy into a profile for macOS's
// sandbox-exec. It makes no system call, so it works on every system.
//
// The profile's text holds only fixed rules, parameter names and port numbers.
// Every path and glob travels as a parameter, which is never parsed as code.
//
// Where Seatbelt cannot draw a line as the policy does, the profile allows
// less. The profiles have been checked against a model of Seatbelt, and have
// not been run on a Mac.
package seatbelt

import (
	_ "embed" // for the fixed rules
	"fmt"
	"path"
	"slices"

	"github.com/sbx/sbx/policy"
)

// Executable applies a profile. It is never looked up in PATH.
const Executable = "/usr/bin/sandbox-exec"

// Options is what a profile needs to know beyond the policy.
type Options struct {
	// ProxyPort is the proxy's port on loopback. Zero means that no proxy
	// runs, which makes an allowlist invalid.
	ProxyPort uint16
	// Terminal is the path of the inherited terminal, if there is one.
	Terminal string
}

// Param is a value that a profile refers to by name.
type Param struct{ Name, Value string }

// Profile is a complete sandbox.
type Profile struct {
	Text   string
	Params []Param
}

// Args returns the arguments with which Executable runs program under p.
func (p Profile) Args(program string, args []string) []string {
	all := append(make([]string, 0, len(p.Params)+len(args)+4), "-p", p.Text)
	for _, param := range p.Params {
		all = append(all, "-D"+param.Name+"="+param.Value)
	}
	return append(append(all, "--", program), args...)
}

var (
	//go:embed rules/base.sb
	baseRules string
	//go:embed rules/devices.sb
	deviceRules string
	//go:embed rules/preferences.sb
	preferenceRules string
	//go:embed rules/tls.sb
	tlsRules string
	//go:embed rules/net.sb
	netRules string
	//go:embed rules/localhost.sb
	localhostRules string
	//go:embed rules/last.sb
	lastRules string
)

// Compile translates a policy that was resolved for darwin. Every error
// matches policy.ErrInvalid. Rules on commands and limits are the caller's to keep.
func Compile(r *policy.Resolved, o Options) (Profile, error) {
	if len(r.Policy.AllowHosts) > 0 && o.ProxyPort == 0 {
		return Profile{}, invalid("allowed host %q needs sbx's proxy, and none runs: use sbx run or a launcher", r.Policy.AllowHosts[0])
	}
	if len(r.Policy.Mask) > 0 {
		return Profile{}, invalid("--mask cannot be enforced on macOS, where no broker could give a copy: use --deny-read")
	}
	if r.Policy.AllowGPU {
		return Profile{}, invalid("--allow-gpu works only on Linux: drop it, or use --policy full-access")
	}
	if t := o.Terminal; t != "" && (path.Dir(t) != devices || path.Clean(t) != t) {
		return Profile{}, invalid("terminal %q is not a device: give its path in /dev, or none", t)
	}
	rules, err := translate(r.Rules)
	if err != nil {
		return Profile{}, err
	}
	w := newWriter()
	w.text.WriteString(baseRules)
	w.include(deviceRules)
	if o.Terminal != "" {
		w.rule("The inherited terminal.", "allow file-read-data file-write-data file-ioctl", w.literal(o.Terminal))
	}
	if !rules.userHides() && !slices.ContainsFunc(r.Rules, closesHome) {
		w.include(preferenceRules)
	}
	w.allowReads(rules)
	w.allowWrites(rules)
	sockets := socketPaths(r)
	movable := w.allowSockets(sockets, r.Scratch, rules)
	w.allowIP(r, o.ProxyPort)
	w.denyDevices(rules)
	w.pinNames(rules, sockets)
	w.pinSockets(movable)
	if err := w.pinFolders(rules, r.Policy.Waives(policy.Protect)); err != nil {
		return Profile{}, err
	}
	w.denyAliases()
	w.include(lastRules)
	return w.profile()
}

func closesHome(rule policy.Rule) bool { return rule.Why.Cause == policy.ClosedHome }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", policy.ErrInvalid, fmt.Sprintf(format, args...))
}

// socketPaths leaves out @name: macOS has no abstract sockets.
func socketPaths(r *policy.Resolved) []string {
	return each(slices.DeleteFunc(slices.Clone(r.Sockets), func(socket string) bool { return !path.IsAbs(socket) }), kernelPath)
}

// allowSockets opens the unix sockets that the policy names. Seatbelt cannot
// tell who bound a socket, so only those in the scratch directory count as the
// command's own. If another's could be moved there, it returns the filters of
// the open ones for pinSockets.
func (w *writer) allowSockets(sockets []string, scratch string, rules ruleList) (movable []string) {
	open := each(sockets, w.subpath)
	scratch = kernelPath(scratch)
	switch {
	case scratch == "":
	case rules.any(func(r *rule) bool { return writable(r) && r.path != scratch && r.source != policy.FromDevices }):
		// A subdirectory may have come from /tmp, with ssh-agent's socket in it.
		open = append(open, w.regex("^"+quote(scratch)+"/[^/]+$"))
		movable = open
	default:
		open = append(open, w.subpath(scratch))
	}
	at := func(end string) []string {
		return each(open, func(filter string) string { return "(" + end + " unix-socket " + filter + ")" })
	}
	w.rule("Unix sockets in the scratch folder, and those that the policy names.", "allow network-outbound", at("remote")...)
	w.rule("", "allow network-bind network-inbound", at("local")...)
	return movable
}

func (w *writer) pinSockets(movable []string) {
	if len(movable) > 0 {
		w.rule("A closed socket cannot be brought into the scratch folder.", "deny file-write-unlink file-link", but(isSocket, movable...))
	}
}

// allowIP opens no port unasked, not even to listen: Seatbelt's "localhost" is
// every address of the machine, so other hosts could connect.
func (w *writer) allowIP(r *policy.Resolved, proxyPort uint16) {
	p := r.Policy
	if p.Seccomp.NoIPSockets {
		return
	}
	if r.OpenNetwork() {
		w.include(netRules)
		w.include(tlsRules)
		return
	}
	port := func(end string, n uint16) string { return fmt.Sprintf(`(%s tcp "localhost:%d")`, end, n) }
	if proxyPort != 0 {
		w.rule("The proxy.", "allow network-outbound", port("remote", proxyPort))
		w.include(tlsRules)
	}
	if p.AllowLocalhost {
		w.include(localhostRules)
		return
	}
	var remote, local []string
	for _, n := range p.AllowPorts {
		remote, local = append(remote, port("remote", n)), append(local, port("local", n))
	}
	w.rule("The ports that the policy names.", "allow network-outbound", remote...)
	w.rule("", "allow network-bind network-inbound", local...)
}
