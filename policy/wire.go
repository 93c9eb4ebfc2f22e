package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Wire is a Policy as the helper's three JSON arguments. The format is VT
// Code's; what only sbx knows goes in further fields of the same objects.
type Wire struct{ Policy, Seccomp, Limits string }

// maxWire bounds each of the three texts, in bytes.
const maxWire = 1_000_000

var wireTypes = []struct {
	name string
	mode Mode
}{
	{"read_only", ReadOnly},
	{"workspace_write", WorkspaceWrite},
	{"danger_full_access", FullAccess},
	{"external_sandbox", ExternalSandbox},
}

type wirePolicy struct {
	Type           string       `json:"type"`
	Description    string       `json:"description,omitempty"`
	WritableRoots  []wireRoot   `json:"writable_roots,omitzero"`
	Allowlist      []wireHost   `json:"network_allowlist"`
	SensitivePaths []wirePath   `json:"sensitive_paths,omitzero"`
	ResourceLimits *wireLimits  `json:"resource_limits,omitempty"`
	SeccompProfile *wireSeccomp `json:"seccomp_profile,omitempty"`
	Policy
}

type wireRoot struct {
	Root string `json:"root"`
}

type wireHost struct {
	Domain   string  `json:"domain"`
	Port     *uint16 `json:"port"`
	Protocol string  `json:"protocol"`
	// SubdomainsOnly keeps *.a.example from matching a.example, as it does for VT Code.
	SubdomainsOnly bool `json:"subdomains_only,omitempty"`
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
	TimeoutMS   uint64 `json:"timeout_ms,omitempty"`
	CPUs        uint64 `json:"cpus,omitempty"`
}

const megabyte = 1 << 20

// Encode returns p as the helper takes it. Limits are rounded up to the format's
// units. Values in Env are left out: every user can read a process's arguments.
func (p Policy) Encode() (Wire, error) {
	if err := p.Validate(); err != nil {
		return Wire{}, err
	}
	w := wirePolicy{Policy: p.WithoutValues(), Allowlist: []wireHost{}}
	for _, t := range wireTypes {
		if t.mode == p.Name() {
			w.Type = t.name
		}
	}
	if p.Name() == WorkspaceWrite {
		w.WritableRoots = []wireRoot{}
	}
	for _, root := range p.Write {
		w.WritableRoots = append(w.WritableRoots, wireRoot{root})
	}
	if p.NoDefaultHidden {
		w.SensitivePaths = []wirePath{}
	}
	hosts, _ := parseHosts(p.AllowHosts) // Validate has seen them
	for _, host := range hosts {
		for _, port := range host.ports {
			w.Allowlist = append(w.Allowlist, wireHost{host.host(), &port, "tcp", host.subdomains})
		}
	}
	limits := wireLimits{
		MemoryMB: roundUp(p.Limits.Memory, megabyte), DiskMB: roundUp(p.Limits.FileSize, megabyte), Pids: p.Limits.Pids, CPUs: p.Limits.CPUs,
		CPUSecs: roundUp(p.Limits.CPUTime, time.Second), TimeoutSecs: roundUp(p.Limits.Timeout, time.Second),
	}
	if p.Limits.Timeout%time.Second != 0 {
		limits.TimeoutMS = roundUp(p.Limits.Timeout, time.Millisecond)
	}
	policy, err1 := json.Marshal(w)
	seccomp, err2 := json.Marshal(wireSeccomp{Blocked: append([]string{}, p.Seccomp.Block...), NetworkSockets: new(!p.Seccomp.NoIPSockets)})
	resources, err3 := json.Marshal(limits)
	return Wire{string(policy), string(seccomp), string(resources)}, errors.Join(err1, err2, err3)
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

func roundUp[T uint64 | time.Duration](n, unit T) uint64 { return uint64(n/unit + min(n%unit, 1)) }

// Decode reads the helper's arguments; Seccomp and Limits may be empty. It
// refuses a field that it does not know, since that could be a restriction.
func (w Wire) Decode() (Policy, error) {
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
		return Policy{}, err
	}
	p, err := in.policy()
	if err != nil {
		return Policy{}, err
	}
	// Both objects can come twice, and the stricter value holds.
	seccomp.narrow(&p)
	in.SeccompProfile.narrow(&p)
	limits.narrow(&p.Limits)
	in.ResourceLimits.narrow(&p.Limits)
	return p, p.Validate()
}

func decodeJSON(flag, text string, into any) error {
	if len(text) > maxWire {
		return invalid("%s is over 1 MB: name folders in place of their files", flag)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		if _, end := decoder.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("text follows the object")
		} else {
			err = checkKeys(json.NewDecoder(strings.NewReader(text)))
		}
	}
	if err != nil {
		return invalid("%s: %w: pass one whole JSON object, with only the fields that this sbx knows", flag, err)
	}
	return nil
}

// checkKeys refuses a repeated key, and one in another case: encoding/json would
// let either replace a restriction. The text is known to be well formed.
func checkKeys(d *json.Decoder) error {
	open, _ := d.Token()
	if open != json.Delim('{') && open != json.Delim('[') {
		return nil
	}
	var keys []string
	for d.More() {
		if open == json.Delim('{') {
			token, _ := d.Token()
			key, _ := token.(string)
			if key != Fold(key) || slices.Contains(keys, key) {
				return fmt.Errorf("field %q is repeated, or not in lower case", key)
			}
			keys = append(keys, key)
		}
		if err := checkKeys(d); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

func (w *wirePolicy) policy() (Policy, error) {
	p := w.Policy
	p.NoDefaultHidden = w.SensitivePaths != nil
	for _, t := range wireTypes {
		if t.name == w.Type {
			p.Mode = t.mode
		}
	}
	if p.Mode == "" {
		return p, invalid("unknown type %q: use read_only, workspace_write, danger_full_access or external_sandbox", w.Type)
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
			return p, invalid("allowed host %q: protocol %q cannot be enforced: only tcp can", host.Domain, host.Protocol)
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

func (w *wireSeccomp) narrow(p *Policy) {
	if w != nil && p.Confines() {
		p.Seccomp.Block = append(p.Seccomp.Block, w.Blocked...)
		p.Seccomp.NoIPSockets = p.Seccomp.NoIPSockets || w.NetworkSockets != nil && !*w.NetworkSockets
	}
}

func (w *wireLimits) narrow(l *Limits) {
	if w == nil {
		return
	}
	lower(&l.Memory, w.MemoryMB, megabyte)
	lower(&l.FileSize, w.DiskMB, megabyte)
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
