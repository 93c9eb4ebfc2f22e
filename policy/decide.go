package policy

import (
	"github.com/sbx/sbx/policy/allowlist"
	"github.com/sbx/sbx/policy/pattern"
)

// Resolved is a Policy bound to one machine and one workspace. Package resolve
// makes it, and after that it must not be changed.
type Resolved struct {
	Policy    Policy
	Workspace string
	Rules     Rules
	// TopDirs are the directories at the workspace's top at the start, if it was listed.
	TopDirs []string
	// GitHashes has the length of a hash in each git directory whose index is
	// checked, by case-folded path.
	GitHashes map[string]int
	// NoSettingsGuard is set on a system with no broker, which alone can guard settings at depth.
	NoSettingsGuard bool
	// Sockets are the unix sockets that the policy names.
	Sockets []string
	// Scratch is a directory that ends with the run, and Cache one that outlives
	// it. The caller makes each that is set.
	Scratch, Cache string
	// PersistentCache is the workspace's cache, even if this run cannot write it.
	PersistentCache string
	// Temp is what TMPDIR becomes, if it changes.
	Temp string
	// KeptTemp is the workspace's own temp directory, if this run has it. The caller makes it.
	KeptTemp string
	// SharedDirs are the paths of the rules that are Shared, and TempRecord is where the
	// workspace's entries in them are recorded between runs, if they are.
	SharedDirs []string
	TempRecord string
	// SharedMemory, if set, is the one of SharedDirs whose new entries end with the run.
	SharedMemory string

	hosts allowlist.List
}

// NewResolved returns p with no rule about any path yet.
func NewResolved(p Policy) (*Resolved, error) {
	hosts, err := parseHosts(p.ProxiedHosts())
	return &Resolved{Policy: p, hosts: hosts}, err
}

// Decide judges one act. The broker, the proxy, sbx why and the messages all
// ask here, and have no rule of their own. It is safe for concurrent use.
func (r *Resolved) Decide(q Request) Decision {
	switch q.Op {
	case Execute:
		return r.Policy.decideCommand(q.Command)
	case SystemCall, Signal:
		return decideCall(q)
	case ConnectProxy:
		return r.decideHost(q)
	case LookUp:
		return r.decideLookup(q)
	}
	switch {
	case q.SetID:
		return deny(SetIDBit, "", "")
	case r.altersIndex(q):
		return deny(GitIndex, "", "")
	case r.opensSocket(q):
		return deny(MovedSocket, "", "")
	case q.Own, q.setsOwnProcess():
		return allow(OwnObject)
	case q.Op == ConnectTCP, q.Op == SendUDP:
		return r.decideAddress(q)
	case q.Op == ConnectUnix:
		return r.decideSocket(q.Path)
	}
	return r.guardSettings(q, r.decideFile(q))
}

// CacheDir is where the toolchains keep their caches in this run.
func (r *Resolved) CacheDir() string {
	if r.Cache != "" {
		return r.Cache
	}
	return r.Scratch + "/cache"
}

// MayRead reports whether the file at p may be read.
func (r *Resolved) MayRead(p string) bool { return r.Decide(Request{Op: Read, Path: p}).Allowed }

// MayCreate reports whether a regular file may be put at p.
func (r *Resolved) MayCreate(p string) bool { return r.Decide(Request{Op: Create, Path: p}).Allowed }

func (p Policy) decideCommand(text string) Decision {
	if matched, denied := pattern.MatchCommand(p.DenyCommands, text); denied {
		return Decision{Why: ByDenyCommand.With(matched)}
	}
	return allow(NoCommandRule)
}
