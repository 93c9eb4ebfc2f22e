// Package policy says what a sandboxed command may do.
//
// A [Policy] is what the user asked for. Package resolve turns it into rules
// about this machine's real paths, and [Resolved.Decide] answers every question
// of the form "may it do this to that, and by which rule?".
//
// The package enforces nothing, and it does not look at the machine. Policy,
// the types of its fields and ErrInvalid have a compatibility promise. The rest
// is exported for sbx's other packages.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sbx/sbx/policy/pattern"
)

// ErrInvalid matches every error that is the policy's fault, not the machine's.
var ErrInvalid = errors.New("invalid policy")

// Invalid returns an error that matches ErrInvalid.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// Mode is the starting point that the rest of a Policy adjusts.
type Mode string

const (
	// ReadOnly lets the command write to a scratch directory alone.
	ReadOnly Mode = "read-only"
	// WorkspaceWrite adds the workspace, the temp directories and a cache.
	WorkspaceWrite Mode = "workspace-write"
	// FullAccess confines nothing.
	FullAccess Mode = "full-access"
	// ExternalSandbox confines nothing, because the caller is confined already.
	ExternalSandbox Mode = "external-sandbox"
)

// Guarantee names one promise of the sandbox.
type Guarantee string

// The guarantees that can be waived. The last four are given up only on a
// machine that has no way to keep them.
const (
	// Protect keeps protected paths unchanged inside writable directories.
	Protect Guarantee = "protect"
	// Metadata keeps modes, owners, times and attributes unchanged outside them.
	Metadata Guarantee = "metadata"
	// Secrets keeps hidden files unread.
	Secrets Guarantee = "secrets"
	// Network keeps IP traffic to what the policy names.
	Network Guarantee = "network"
	// Sockets keeps the host's unix sockets closed.
	Sockets Guarantee = "sockets"
	// Processes keeps processes outside, and their IPC objects, out of reach.
	Processes Guarantee = "processes"
)

// Waivable lists those guarantees.
func Waivable() []Guarantee {
	return []Guarantee{Protect, Metadata, Secrets, Network, Sockets, Processes}
}

// Policy is what a command is allowed. The zero value is the default
// workspace-write policy.
//
// A path or glob covers all that lies beneath it, need not exist, may start
// with ~, and if relative is taken from the workspace.
//
// A Policy passes through encoding/json whole, with the values in Env.
type Policy struct {
	Mode Mode `json:"mode,omitempty"`

	// Write and Read grant paths, and lift a default rule on the same path.
	Write []string `json:"write,omitempty"`
	Read  []string `json:"read,omitempty"`
	// DenyWrite protects paths and DenyRead hides them. An entry that starts
	// with ! is an exception to the globs before it in the same list.
	DenyWrite []string `json:"deny_write,omitempty"`
	DenyRead  []string `json:"deny_read,omitempty"`
	// Mask hides paths as DenyRead does, but a read gives a copy in which the
	// secret values are placeholders.
	Mask []string `json:"mask,omitempty"`
	// NoDefaultHidden leaves DenyRead as the only list of hidden files, and so opens the home directory.
	NoDefaultHidden bool `json:"no_default_hidden,omitzero"`
	// OpenHome leaves the home directory readable, but for the hidden files. By default
	// it is closed, but for the workspace, the grants, toolchains and harmless settings.
	OpenHome bool `json:"open_home,omitzero"`
	// HideHome closes the home directory in spite of OpenHome and NoDefaultHidden,
	// and refuses a run that has no home to close.
	HideHome bool `json:"hide_home,omitzero"`
	// AllowGit opens each protected repository for everyday git.
	AllowGit bool `json:"allow_git,omitzero"`
	// AllowGPU opens the graphics devices.
	AllowGPU bool `json:"allow_gpu,omitzero"`
	// ExcludeSlashTmp and ExcludeTmpdir keep /tmp and $TMPDIR read-only.
	ExcludeSlashTmp bool `json:"exclude_slash_tmp,omitzero"`
	ExcludeTmpdir   bool `json:"exclude_tmpdir_env_var,omitzero"`
	// Roots, if set, are the only directories in which the workspace and the
	// Write paths may lie.
	Roots []string `json:"roots,omitempty"`
	// Settings are the files that the policy was read from. They are protected
	// wherever they lie.
	Settings []string `json:"settings,omitempty"`
	// Bookkeeping are files that exist and can be opened for writing, under
	// read-only too, but not removed or replaced: an agent's notes on a command.
	Bookkeeping []string `json:"bookkeeping,omitempty"`
	// CacheKey gives the run a cache apart from the workspace's other runs.
	CacheKey string `json:"cache_key,omitempty"`

	// Net opens IP traffic. It has no effect beside AllowHosts.
	Net bool `json:"network_access"`
	// AllowHosts lists what the proxy may reach, as HOST or HOST:PORT. A host
	// is a name, *.name, an address or a range such as 10.0.0.0/8.
	AllowHosts []string `json:"allow_host,omitempty"`
	// AllowPorts opens TCP ports of the host's loopback services.
	AllowPorts []uint16 `json:"allow_port,omitempty"`
	// AllowLocalhost opens all of loopback, UDP too.
	AllowLocalhost bool `json:"allow_localhost,omitzero"`
	// AllowSockets opens unix sockets, by path or as @name for abstract ones.
	AllowSockets []string `json:"allow_socket,omitempty"`

	// Env passes variables on purpose, as NAME, NAME=VALUE or a glob such as PG*.
	Env []string `json:"env,omitempty"`
	// StrictEnv withholds plain values too, under names that sbx does not know.
	StrictEnv bool `json:"strict_env,omitzero"`
	// Credentials are variables that the command can use and never see.
	Credentials []Credential `json:"credentials,omitempty"`

	// DenyCommands stops programs whose name and arguments, joined by spaces,
	// match a pattern in which * is any text. It guards against accidents only.
	DenyCommands []string `json:"deny_command,omitempty"`
	// AskCommands has a person approve a matching command before it starts.
	AskCommands []string `json:"ask_command,omitempty"`
	// Ask holds a write or a connection that would be denied until a person answers.
	Ask bool `json:"ask,omitzero"`
	// AskTimeout is how long a question stays open. Zero means five minutes.
	AskTimeout time.Duration `json:"ask_timeout_ns,omitzero"`
	// Services start in the sandbox before the command, and end with it.
	Services []Service `json:"services,omitempty"`

	// NoUndo keeps the run's changes out of the undo journal.
	NoUndo bool `json:"no_undo,omitzero"`
	// UndoSize bounds the bytes that the workspace's journal keeps, and UndoAge
	// how long it keeps this run. Zero means DefaultUndoSize and DefaultUndoAge.
	UndoSize uint64        `json:"undo_size,omitzero"`
	UndoAge  time.Duration `json:"undo_age_ns,omitzero"`
	// Revert has the run's changes undone when it ends.
	Revert Revert `json:"revert,omitempty"`

	// Audit is a file that the run is logged to.
	Audit string `json:"audit,omitempty"`
	// Quiet has sbx print its lines only after a failure. Results hold the same either way.
	Quiet bool `json:"quiet,omitzero"`
	// ReportReads has denied reads reported like other denials, which slows every open.
	ReportReads bool `json:"report_reads,omitzero"`

	Limits  Limits      `json:"limits,omitzero"`
	Seccomp Seccomp     `json:"seccomp,omitzero"`
	Waive   []Guarantee `json:"waive,omitempty"`
}

// Credential binds a variable to the hosts that may get its value.
type Credential struct {
	Env   string   `json:"env"`
	Hosts []string `json:"hosts"`
}

// Service is a server that commands in the sandbox rely on.
type Service struct {
	Name string `json:"name"`
	// Command is shell text.
	Command string `json:"command"`
	// Port is awaited on loopback before anything else starts.
	Port uint16 `json:"port"`
}

// Limits bounds what a command uses. Sizes are in bytes, and zero means no limit.
type Limits struct {
	Timeout  time.Duration
	CPUTime  time.Duration
	Memory   uint64
	FileSize uint64
	Pids     uint64
	CPUs     uint64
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

// ClosesHome reports whether the home directory is hidden as a whole.
func (p Policy) ClosesHome() bool { return p.HideHome || !p.OpenHome && !p.NoDefaultHidden }

// Waives reports whether the user gave up g.
func (p Policy) Waives(g Guarantee) bool { return slices.Contains(p.Waive, g) }

// Passes reports whether the user named the variable in Env. A glob does not
// count: GO* is not meant to take the cache from the Go toolchain.
func (p Policy) Passes(name string) bool {
	return slices.ContainsFunc(p.Env, func(entry string) bool {
		passed, _, _ := strings.Cut(entry, "=")
		return passed == name
	})
}

// WithoutValues returns p with only the names in Env. The values travel in the
// helper's environment.
func (p Policy) WithoutValues() Policy {
	p.Env = slices.Clone(p.Env)
	for i, entry := range p.Env {
		p.Env[i], _, _ = strings.Cut(entry, "=")
	}
	return p
}

// Validate reports the first fault that can be seen without looking at the machine.
func (p Policy) Validate() error {
	switch p.Name() {
	case WorkspaceWrite:
	case ReadOnly:
		if len(p.Write) > 0 {
			return Invalid("read-only cannot write %q: use --policy workspace-write, or drop --write", p.Write[0])
		}
	case FullAccess, ExternalSandbox:
		rules := len(p.DenyRead) + len(p.Mask) + len(p.DenyWrite) + len(p.AllowHosts) + len(p.Credentials) + len(p.Seccomp.Block)
		if rules > 0 || p.Seccomp.NoIPSockets || p.HideHome {
			return Invalid("%s enforces no deny rule or allowlist: use --policy workspace-write, or drop them", p.Mode)
		}
	default:
		return Invalid("unknown policy %q: use read-only, workspace-write or full-access", string(p.Mode))
	}
	for _, list := range [][]string{p.Write, p.Read, p.DenyWrite, p.DenyRead, p.Mask, p.AllowSockets, p.Roots, p.Settings, p.Bookkeeping, {cmp.Or(p.Audit, "-")}} {
		for _, text := range list {
			// JSON would turn stray bytes into another path's name.
			if text == "" || !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
				return Invalid("path %q is empty or not UTF-8 text: name a folder above it", text)
			}
		}
	}
	if err := p.validateEnv(); err != nil {
		return err
	}
	for _, g := range p.Waive {
		if !slices.Contains(Waivable(), g) {
			return Invalid("cannot waive %q: name protect, metadata, secrets, network, sockets or processes", string(g))
		}
	}
	for _, text := range slices.Concat(p.DenyCommands, p.AskCommands) {
		if cause := pattern.CommandMistake(text); cause != "" {
			return Invalid("command rule %.80q: %s", text, cause)
		}
	}
	if slices.Contains(p.AllowPorts, 0) {
		return Invalid("port 0 cannot be allowed: name a port from 1 to 65535, or use --allow-localhost")
	}
	if p.Limits.Timeout < 0 || p.Limits.CPUTime < 0 {
		return Invalid("a time limit is negative: give a duration such as 30s, or 0 for none")
	}
	_, err := parseHosts(p.AllowHosts)
	return cmp.Or(err, p.validateCredentials(), p.validateUndo())
}
