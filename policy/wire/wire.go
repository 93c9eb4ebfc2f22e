// Package wire takes a policy from one process of sbx to another: to the helper
// in its arguments, and from an inner sbx to the outer one's broker. What
// arrives is never wider than what was sent.
//
// It has no compatibility promise. The helper's arguments do.
package wire

import (
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/allowlist"
)

// Wire is a Policy as the helper's three JSON arguments. The format is VT
// Code's; what only sbx knows goes in further fields of the same objects.
type Wire struct{ Policy, Seccomp, Limits string }

// MaxSize bounds each of the three texts, in bytes.
const MaxSize = 1_000_000

var wireTypes = []struct {
	name string
	mode policy.Mode
}{
	{"read_only", policy.ReadOnly},
	{"workspace_write", policy.WorkspaceWrite},
	{"danger_full_access", policy.FullAccess},
	{"external_sandbox", policy.ExternalSandbox},
}

type wirePolicy struct {
	Type           string       `json:"type"`
	Description    string       `json:"description,omitempty"`
	WritableRoots  []wireRoot   `json:"writable_roots,omitzero"`
	Allowlist      []wireHost   `json:"network_allowlist"`
	SensitivePaths []wirePath   `json:"sensitive_paths,omitzero"`
	ResourceLimits *wireLimits  `json:"resource_limits,omitempty"`
	SeccompProfile *wireSeccomp `json:"seccomp_profile,omitempty"`
	ownFields
}

// ownFields are the fields of a Policy under their own names, but for those that
// VT Code's format has a place for. So a new field cannot be forgotten here.
type ownFields policy.Policy

// takeShared empties those fields, and reports whether one was set.
func (f *ownFields) takeShared() bool {
	lists := len(f.Write) + len(f.AllowHosts) + len(f.Seccomp.Block)
	wasSet := f.Mode != "" || lists > 0 || f.NoDefaultHidden || f.Seccomp.NoIPSockets || f.Limits != policy.Limits{}
	f.Mode, f.Write, f.AllowHosts, f.NoDefaultHidden, f.Seccomp, f.Limits = "", nil, nil, false, policy.Seccomp{}, policy.Limits{}
	return wasSet
}

type wireRoot struct {
	Root string `json:"root"`
}

type wireHost struct {
	Domain   string  `json:"domain"`
	Port     *uint16 `json:"port"`
	Protocol string  `json:"protocol"`
	// SubdomainsOnly keeps *.a.example from matching a.example, as it does for VT Code.
	SubdomainsOnly bool `json:"subdomains_only,omitzero"`
}

type wirePath struct {
	Path       string `json:"path"`
	BlockRead  *bool  `json:"block_read"`
	BlockWrite *bool  `json:"block_write"`
}

type wireSeccomp struct {
	Blocked        []string `json:"blocked_syscalls"`
	NetworkSockets *bool    `json:"allow_network_sockets"`
	// These two could only widen the policy, so they are read and not obeyed.
	Namespaces bool `json:"allow_namespaces"`
	LogOnly    bool `json:"log_only"`
}

type wireLimits struct {
	MemoryMB    uint64 `json:"max_memory_mb"`
	Pids        uint64 `json:"max_pids"`
	DiskMB      uint64 `json:"max_disk_mb"`
	CPUSecs     uint64 `json:"cpu_time_secs"`
	TimeoutSecs uint64 `json:"timeout_secs"`
	CPUs        uint64 `json:"cpus,omitzero"`
	// These are set where the units above are too coarse. The lowest of a kind holds.
	TimeoutMS   uint64 `json:"timeout_ms,omitzero"`
	TimeoutNS   uint64 `json:"timeout_ns,omitzero"`
	CPUNS       uint64 `json:"cpu_time_ns,omitzero"`
	MemoryBytes uint64 `json:"max_memory_bytes,omitzero"`
	FileBytes   uint64 `json:"max_file_bytes,omitzero"`
}

const megabyte = 1 << 20

// Encode returns p as the helper takes it. Values in Env are left out: every
// user can read a process's arguments.
func Encode(p policy.Policy) (Wire, error) {
	if err := p.Validate(); err != nil {
		return Wire{}, err
	}
	w := wirePolicy{ownFields: ownFields(p.WithoutValues())}
	w.takeShared()
	for _, t := range wireTypes {
		if t.mode == p.Name() {
			w.Type = t.name
		}
	}
	if p.Name() == policy.WorkspaceWrite {
		w.WritableRoots = []wireRoot{}
	}
	for _, root := range p.Write {
		w.WritableRoots = append(w.WritableRoots, wireRoot{root})
	}
	if p.NoDefaultHidden {
		w.SensitivePaths = []wirePath{}
	}
	hosts, _ := allowlist.Parse(p.AllowHosts) // Validate has seen them
	for _, host := range hosts {
		for _, port := range host.Ports {
			w.Allowlist = append(w.Allowlist, wireHost{host.Host(), &port, "tcp", host.Subdomains})
		}
	}
	text, err1 := json.Marshal(w, options())
	seccomp, err2 := json.Marshal(wireSeccomp{Blocked: p.Seccomp.Block, NetworkSockets: new(!p.Seccomp.NoIPSockets)})
	limits, err3 := json.Marshal(encodeLimits(p.Limits))
	if err := errors.Join(err1, err2, err3); err != nil {
		return Wire{}, policy.Invalid("%w: use UTF-8 text", err)
	}
	return Wire{string(text), string(seccomp), string(limits)}, nil
}

func options() json.Options {
	return json.JoinOptions(json.RejectUnknownMembers(true), jsonv1.FormatDurationAsNano(true))
}

func encodeLimits(l policy.Limits) wireLimits {
	w := wireLimits{
		Pids: l.Pids, CPUs: l.CPUs,
		MemoryMB: roundUp(l.Memory, megabyte), MemoryBytes: ifInexact(l.Memory, megabyte),
		DiskMB: roundUp(l.FileSize, megabyte), FileBytes: ifInexact(l.FileSize, megabyte),
		CPUSecs: roundUp(l.CPUTime, time.Second), CPUNS: ifInexact(l.CPUTime, time.Second),
		TimeoutSecs: roundUp(l.Timeout, time.Second), TimeoutNS: ifInexact(l.Timeout, time.Millisecond),
	}
	if l.Timeout%time.Second != 0 {
		w.TimeoutMS = roundUp(l.Timeout, time.Millisecond)
	}
	return w
}

// ifInexact returns n if it is no whole number of units, and otherwise 0.
func ifInexact[T uint64 | time.Duration](n, unit T) uint64 {
	if n%unit == 0 {
		return 0
	}
	return uint64(n)
}

func roundUp[T uint64 | time.Duration](n, unit T) uint64 { return uint64(n/unit + min(n%unit, 1)) }

// Decode reads the helper's arguments; Seccomp and Limits may be empty. It
// refuses a field that it does not know, since that could be a restriction.
func (w Wire) Decode() (policy.Policy, error) {
	var in wirePolicy
	var seccomp wireSeccomp
	var limits wireLimits
	err := decodeJSON("--sandbox-policy", w.Policy, &in)
	if err == nil && w.Seccomp != "" {
		err = decodeJSON("--seccomp-profile", w.Seccomp, &seccomp)
	}
	if err == nil && w.Limits != "" {
		err = decodeJSON("--resource-limits", w.Limits, &limits)
	}
	if err != nil {
		return policy.Policy{}, err
	}
	p, err := in.decode()
	if err != nil {
		return policy.Policy{}, err
	}
	// Both objects can come twice, and the stricter value holds.
	seccomp.narrow(&p)
	in.SeccompProfile.narrow(&p)
	limits.narrow(&p.Limits)
	in.ResourceLimits.narrow(&p.Limits)
	return p, p.Validate()
}

func decodeJSON(flag, text string, into any) error {
	if err := CheckSize(flag, text); err != nil {
		return err
	}
	// A repeated name is refused too, and one in another case is unknown: either could replace a restriction.
	if err := json.Unmarshal([]byte(text), into, options()); err != nil {
		return policy.Invalid("%s: %w: pass one whole JSON object, with only the fields that this sbx knows, each once and in lower case", flag, err)
	}
	return nil
}

// CheckSize refuses a text that Decode would.
func CheckSize(flag, text string) error {
	if len(text) > MaxSize {
		return policy.Invalid("%s is over 1 MB: name folders in place of their files", flag)
	}
	return nil
}

func (w *wirePolicy) decode() (policy.Policy, error) {
	if w.takeShared() {
		return policy.Policy{}, policy.Invalid("--sandbox-policy has a field of a stored policy, such as mode: pass what sbx transform prints")
	}
	p := policy.Policy(w.ownFields)
	p.NoDefaultHidden = w.SensitivePaths != nil
	for _, t := range wireTypes {
		if t.name == w.Type {
			p.Mode = t.mode
		}
	}
	if p.Mode == "" {
		return p, policy.Invalid("unknown type %q: use read_only, workspace_write, danger_full_access or external_sandbox", w.Type)
	}
	for _, root := range w.WritableRoots {
		p.Write = append(p.Write, root.Root)
	}
	for _, s := range w.SensitivePaths {
		// A file that could be written could be renamed and then read.
		if s.BlockRead == nil || *s.BlockRead {
			p.DenyRead = append(p.DenyRead, s.Path)
		} else if s.BlockWrite == nil || *s.BlockWrite {
			p.DenyWrite = append(p.DenyWrite, s.Path)
		}
	}
	for _, host := range w.Allowlist {
		if host.Protocol != "" && !strings.EqualFold(host.Protocol, "tcp") {
			return p, policy.Invalid("allowed host %q: protocol %q cannot be enforced: only tcp can", host.Domain, host.Protocol)
		}
		port := "443"
		if host.Port != nil {
			port = strconv.Itoa(int(*host.Port))
		}
		p.AllowHosts = append(p.AllowHosts, net.JoinHostPort(host.Domain, port))
		if apex, ok := strings.CutPrefix(host.Domain, "*."); ok && !host.SubdomainsOnly {
			p.AllowHosts = append(p.AllowHosts, net.JoinHostPort(apex, port))
		}
	}
	return p, nil
}

func (w *wireSeccomp) narrow(p *policy.Policy) {
	if w != nil && p.Confines() {
		p.Seccomp.Block = append(p.Seccomp.Block, w.Blocked...)
		p.Seccomp.NoIPSockets = p.Seccomp.NoIPSockets || w.NetworkSockets != nil && !*w.NetworkSockets
	}
}

func (w *wireLimits) narrow(l *policy.Limits) {
	if w == nil {
		return
	}
	lower(&l.Memory, w.MemoryMB, megabyte)
	lower(&l.FileSize, w.DiskMB, megabyte)
	lower(&l.Memory, w.MemoryBytes, 1)
	lower(&l.FileSize, w.FileBytes, 1)
	lower(&l.CPUTime, w.CPUNS, 1)
	lower(&l.Timeout, w.TimeoutNS, 1)
	lower(&l.Pids, w.Pids, 1)
	lower(&l.CPUs, w.CPUs, 1)
	lower(&l.CPUTime, w.CPUSecs, time.Second)
	lower(&l.Timeout, w.TimeoutSecs, time.Second)
	lower(&l.Timeout, w.TimeoutMS, time.Millisecond)
}

// lower brings limit down to n units. Zero is no limit on either side.
func lower[T uint64 | time.Duration](limit *T, n uint64, unit T) {
	value := T(min(n, math.MaxInt64/uint64(unit))) * unit
	if value != 0 && (*limit == 0 || value < *limit) {
		*limit = value
	}
}
