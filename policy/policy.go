// Package policy says what a sandboxed command may do.
//
// A [Policy] is what the user asked for. [Resolve] turns it into rules about
// this machine's real paths, and [Resolved.Decide] answers every question of
// the form "may it do this to that, and by which rule?".
//
// The package enforces nothing, and it writes nothing.
package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// ErrInvalid matches every error that is the policy's fault, not the machine's.
var ErrInvalid = errors.New("invalid policy")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// Mode is the starting point that the rest of a Policy adjusts.
type Mode string

const (
	// ReadOnly lets the command write to a scratch folder alone.
	ReadOnly Mode = "read-only"
	// WorkspaceWrite adds the workspace, the temp folders and a cache.
	WorkspaceWrite Mode = "workspace-write"
	// FullAccess confines nothing.
	FullAccess Mode = "full-access"
	// ExternalSandbox confines nothing, because the caller is confined already.
	ExternalSandbox Mode = "external-sandbox"
)

// Guarantee names one promise of the sandbox.
type Guarantee string

// The guarantees that can be waived.
const (
	// Protect keeps protected paths unchanged inside writable folders.
	Protect Guarantee = "protect"
	// Metadata keeps modes, owners, times and attributes unchanged outside them.
	Metadata Guarantee = "metadata"
)

// Policy is what a command is allowed. The zero value is the default
// workspace-write policy.
//
// A path or glob covers all that lies beneath it, need not exist, may start
// with ~, and if relative is taken from the workspace.
type Policy struct {
	Mode Mode

	// Write and Read grant paths, and lift a default rule on the same path.
	Write, Read []string
	// DenyWrite protects paths and DenyRead hides them. An entry that starts
	// with ! is an exception to the globs in the same list.
	DenyWrite, DenyRead []string
	// NoDefaultHidden leaves DenyRead as the only list of hidden files.
	NoDefaultHidden bool
	// ExcludeSlashTmp and ExcludeTmpdir keep /tmp and $TMPDIR read-only.
	ExcludeSlashTmp, ExcludeTmpdir bool

	// Net opens IP traffic. It has no effect beside AllowHosts.
	Net bool
	// AllowHosts lists what the proxy may reach, as HOST or HOST:PORT. A host
	// is a name, *.name, an address or a range such as 10.0.0.0/8.
	AllowHosts []string
	// AllowPorts opens TCP ports of the host's loopback services.
	AllowPorts []uint16
	// AllowLocalhost opens all of loopback, UDP too.
	AllowLocalhost bool
	// AllowSockets opens unix sockets, by path or as @name for abstract ones.
	AllowSockets []string

	// Env passes variables on purpose, as NAME or NAME=VALUE.
	Env []string

	Limits  Limits
	Seccomp Seccomp
	Waive   []Guarantee
}

// Limits bounds what a command uses. Zero means no limit.
type Limits struct {
	Timeout  time.Duration
	CPUTime  time.Duration
	Memory   uint64 // bytes
	FileSize uint64 // bytes
	Pids     uint64
}

// Seccomp narrows the system call filter on Linux. It never widens it.
type Seccomp struct {
	// Block names calls that fail with EPERM. Unknown names are skipped.
	Block []string
	// NoIPSockets refuses IPv4 and IPv6 sockets, even on loopback.
	NoIPSockets bool
}

// Name returns the mode, with the default filled in.
func (p Policy) Name() Mode {
	if p.Mode == "" {
		return WorkspaceWrite
	}
	return p.Mode
}

// Confines reports whether the policy needs a sandbox.
func (p Policy) Confines() bool {
	return p.Mode != FullAccess && p.Mode != ExternalSandbox
}

// Waives reports whether the user gave up g.
func (p Policy) Waives(g Guarantee) bool { return slices.Contains(p.Waive, g) }

// Validate reports the first fault that can be seen without looking at the machine.
func (p Policy) Validate() error {
	switch p.Name() {
	case WorkspaceWrite:
	case ReadOnly:
		if len(p.Write) > 0 {
			return invalid("read-only cannot write %q: use --policy workspace-write, or drop --write", p.Write[0])
		}
	case FullAccess, ExternalSandbox:
		if len(p.DenyRead)+len(p.DenyWrite)+len(p.AllowHosts)+len(p.Seccomp.Block) > 0 || p.Seccomp.NoIPSockets {
			return invalid("%s enforces no deny rule or allowlist: use --policy workspace-write, or drop them", p.Mode)
		}
	default:
		return invalid("unknown policy %q: use read-only, workspace-write or full-access", string(p.Mode))
	}
	for _, text := range slices.Concat(p.Write, p.Read, p.DenyWrite, p.DenyRead, p.AllowSockets) {
		// JSON would turn stray bytes into another path's name.
		if text == "" || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return invalid("path %q is empty or not UTF-8 text: name a folder above it", text)
		}
	}
	for _, entry := range p.Env {
		if name, _, _ := strings.Cut(entry, "="); name == "" || !utf8.ValidString(name) || strings.ContainsRune(entry, 0) {
			return invalid("variable name %q is not valid: use --env NAME or --env NAME=VALUE", name)
		}
	}
	for _, g := range p.Waive {
		if g != Protect && g != Metadata {
			return invalid("cannot waive %q: only protect and metadata can be waived", string(g))
		}
	}
	if slices.Contains(p.AllowPorts, 0) {
		return invalid("port 0 cannot be allowed: name a port from 1 to 65535, or use --allow-localhost")
	}
	if p.Limits.Timeout < 0 || p.Limits.CPUTime < 0 {
		return invalid("a time limit is negative: give a duration such as 30s, or 0 for none")
	}
	_, err := parseHosts(p.AllowHosts)
	return err
}
