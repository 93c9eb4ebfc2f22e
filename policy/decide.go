package policy

import (
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Op is a kind of act that a policy judges.
type Op uint8

const (
	// Read opens a file for reading. Listing a folder is always allowed.
	Read Op = iota
	// Write opens an existing file for writing, or truncates it.
	Write
	// SetMetadata changes mode, owner, times or extended attributes.
	SetMetadata
	// Mkdir makes a folder.
	Mkdir
	// Remove deletes a file or an empty folder.
	Remove
	// Create puts a regular file at a path.
	Create
	// Move takes something from a path by rename or link, or puts there
	// anything that is neither a regular file nor a new folder.
	Move
	// ConnectTCP connects straight to Addr and Port.
	ConnectTCP
	// SendUDP sends datagrams to Addr and Port.
	SendUDP
	// ConnectUnix connects to the socket at Path, or @name if abstract.
	ConnectUnix
	// ConnectProxy asks the proxy for Host and Port. If Addr is set, it is
	// what Host resolved to.
	ConnectProxy
	// Execute starts the program that Command describes.
	Execute
)

// Request is one act to judge.
type Request struct {
	Op Op
	// Path is absolute and clean, and no folder on the way is a symlink.
	Path string
	// Host is a result of ParseHost.
	Host string
	Addr netip.Addr
	Port uint16
	// Command is a result of CommandText.
	Command string
	// Own is set if the target belongs to the run: a listener, terminal or
	// shared memory entry that it made, or the file behind a standard stream.
	Own bool
	// OnHost is set if Addr belongs to one of this machine's interfaces.
	OnHost bool
}

// Verb names the act in a message: read, write, connect or run.
func (q Request) Verb() string {
	switch {
	case q.Op == Read:
		return "read"
	case q.Op == Execute:
		return "run"
	case q.Op < ConnectTCP:
		return "write"
	}
	return "connect"
}

// Target names what the act is done to.
func (q Request) Target() string {
	if q.Path != "" || q.Op == Execute {
		return q.Path + q.Command
	}
	host := q.Host
	if host == "" {
		host = q.Addr.Unmap().String()
	}
	return net.JoinHostPort(host, strconv.Itoa(int(q.Port)))
}

// Decision is the answer to a Request.
type Decision struct {
	Allowed bool
	// Rule is the path rule that decided, if one did.
	Rule *Rule
	// Why is the reason in a few words.
	Why string
	// Flag and Value are the narrowest flag that would allow a denied act.
	// Flag is empty if none would, and Value if the flag takes none.
	Flag, Value string
}

// Decide judges one act. It is safe for concurrent use.
func (r *Resolved) Decide(q Request) Decision {
	if q.Own && q.Op != ConnectProxy && q.Op != SendUDP {
		return Decision{Allowed: true, Why: "the command's own"}
	}
	switch q.Op {
	case Read:
		return r.decideRead(q.Path)
	case ConnectTCP, SendUDP:
		return r.decideAddress(q)
	case ConnectUnix:
		return r.decideSocket(q)
	case Execute:
		return r.Policy.decideCommand(q.Command)
	case ConnectProxy:
		return r.decideHost(q)
	}
	return r.decideWrite(q)
}

// ruleFor returns the highest rule that covers p, other than the silent ones.
func (r *Resolved) ruleFor(p string, silent Effect) *Rule {
	folded := Fold(p)
	for i := len(r.Rules) - 1; i >= 0; i-- {
		if rule := &r.Rules[i]; rule.near(folded) && rule.Effect != silent && rule.covers(p, folded) {
			return rule
		}
	}
	return nil
}

func (r *Resolved) decideRead(p string) Decision {
	rule := r.ruleFor(p, Protected)
	switch {
	case rule == nil:
		return Decision{Allowed: true, Why: "readable by default"}
	case rule.Effect == Hidden:
		return denyBy(rule, "--read", p)
	}
	return Decision{Allowed: true, Rule: rule, Why: rule.Why}
}

func (r *Resolved) decideWrite(q Request) Decision {
	rule := r.ruleFor(q.Path, Readable)
	// HideHome keeps what is there from being read, and a new folder shows nothing.
	other := func(rule Rule) bool { return rule.Why != whyHideHome }
	if q.Op == Mkdir && (rule == nil || !other(*rule) && !r.deniedByAny(q.Path, other)) {
		if grant := r.missingGrantBeneath(q.Path); grant != nil {
			return Decision{Allowed: true, Rule: grant, Why: grant.Why}
		}
	}
	if rule == nil || rule.Effect.Denies() {
		d := Decision{Why: "outside the writable paths", Flag: "--write", Value: q.Path}
		if rule != nil {
			d = denyBy(rule, "--write", q.Path)
		} else if r.Policy.Name() == ReadOnly {
			d.Why = "the policy is read-only"
		}
		if d.Flag != "" && r.Policy.Name() == ReadOnly {
			d.Flag, d.Value = "--policy", string(WorkspaceWrite)
		}
		return d
	}
	if why := r.fixed(q, rule); why != "" {
		return Decision{Rule: rule, Why: why}
	}
	return Decision{Allowed: true, Rule: rule, Why: rule.Why}
}

// deniedByAny reports whether one of the chosen rules denies p, whatever outranks it.
func (r *Resolved) deniedByAny(p string, chosen func(Rule) bool) bool {
	folded := Fold(p)
	return slices.ContainsFunc(r.Rules, func(rule Rule) bool { return rule.Effect.Denies() && chosen(rule) && rule.covers(p, folded) })
}

// missingGrantBeneath returns a grant that cannot be used until dir is made.
func (r *Resolved) missingGrantBeneath(dir string) *Rule {
	for i := range r.Rules {
		rule := &r.Rules[i]
		if rule.Effect == Writable && rule.Source == FromUser && rule.Absent && Within(rule.Path, dir) && !Within(rule.Existing, dir) {
			return rule
		}
	}
	return nil
}

func denyBy(rule *Rule, flag, value string) Decision {
	d := Decision{Rule: rule, Why: rule.Why}
	if rule.Source != FromUser || rule.Glob == "" && value != rule.Path {
		d.Flag, d.Value = flag, value
	}
	if rule.Why == whyRepository || rule.Why == whyGitSettings || rule.Why == whyNewRepository {
		d.Flag, d.Value = gitFlag(rule, value)
	} else if rule.Source == FromDevices && IsGPU(value) {
		d.Flag, d.Value = "--allow-gpu", ""
	}
	return d
}

// fixed says why a path that grant makes writable must still stay as it is, or
// returns "". Rules follow names, so the names that they hang on cannot change.
func (r *Resolved) fixed(q Request, grant *Rule) string {
	top := q.Path == grant.Path
	switch {
	case grant.Source == FromDevices && q.Op != Write:
		return "devices can only be opened"
	case grant.Source == FromGit && q.Op == Move:
		// Outside, git would write its logs and messages through a symlink.
		return "a repository takes only files and new folders"
	case top && (grant.Source == FromTemp || grant.Source == FromGit),
		top && q.Op == Remove && grant.Source == FromWorkspace,
		// A symlink put here would redirect the next run's grant.
		top && q.Op == Move:
		return "the top of a writable path stays in place"
	case q.Op == Move && slices.ContainsFunc(r.Sockets, func(socket string) bool { return socket != q.Path && Within(socket, q.Path) }):
		return "it leads to an allowed socket, which stays in place"
	case q.Op == Move, q.Op == Create && !top:
		folded := Fold(q.Path)
		for i := range r.Rules {
			rule := &r.Rules[i]
			if rule.beneath(folded) {
				return "it leads to " + path.Join(rule.Path, rule.Glob) + ", which stays in place"
			}
		}
	}
	return ""
}

// beneath reports whether the rule hangs on a name inside the folder.
func (r *Rule) beneath(foldedDir string) bool {
	return Within(r.folded, foldedDir) && (r.Glob != "" || r.folded != foldedDir)
}

// DeniesBeneath reports whether a protected or hidden path could lie inside dir.
func (r *Resolved) DeniesBeneath(dir string) bool {
	folded := Fold(dir)
	for i := range r.Rules {
		if rule := &r.Rules[i]; rule.Effect.Denies() && rule.beneath(folded) {
			return true
		}
	}
	return r.GlobBeneath(dir)
}

// GlobBeneath reports whether a glob could match inside dir. If so, moving dir
// has to be judged by all that it holds.
func (r *Resolved) GlobBeneath(dir string) bool {
	// Denying globs have the highest rank.
	for i := len(r.Rules) - 1; i >= 0 && r.Rules[i].rank() == globRank; i-- {
		if base, folded := r.Rules[i].folded, Fold(dir); Within(folded, base) || Within(base, folded) {
			return true
		}
	}
	return false
}

func (r *Resolved) decideAddress(q Request) Decision {
	local := q.Addr.Unmap().IsLoopback()
	switch {
	case r.OpenNetwork():
		return Decision{Allowed: true, Why: "--net"}
	case local && r.Policy.AllowLocalhost:
		return Decision{Allowed: true, Why: "--allow-localhost"}
	case q.Op == SendUDP && local:
		return Decision{Why: "UDP is closed", Flag: "--allow-localhost"}
	case q.Op == SendUDP:
		return Decision{Why: "UDP is closed", Flag: "--net"}
	case local && slices.Contains(r.Policy.AllowPorts, q.Port):
		return Decision{Allowed: true, Why: "--allow-port"}
	case local && (r.lists(q.Addr.Unmap().String(), q.Port) || r.lists("localhost", q.Port)):
		// Clients reach loopback without the proxy.
		return Decision{Allowed: true, Why: "--allow-host"}
	case local:
		return Decision{Why: "the host's services are closed", Flag: "--allow-port", Value: strconv.Itoa(int(q.Port))}
	case len(r.hosts) > 0:
		return Decision{Why: "only the proxy leads out, and the program did not use it"}
	}
	return Decision{Why: "no network", Flag: "--allow-host", Value: hostFlag(q.Addr.Unmap().String(), q.Port)}
}

func (r *Resolved) decideSocket(q Request) Decision {
	for _, allowed := range r.Sockets {
		if q.Path == allowed || path.IsAbs(allowed) && Within(q.Path, allowed) {
			return Decision{Allowed: true, Why: "--allow-socket"}
		}
	}
	d := Decision{Why: "the host's sockets are closed"}
	if !strings.ContainsRune(q.Path, 0) {
		d.Flag, d.Value = "--allow-socket", q.Path
	}
	return d
}

// OpenNetwork reports whether all IP traffic is allowed.
func (r *Resolved) OpenNetwork() bool { return r.Policy.Net && len(r.Policy.AllowHosts) == 0 }
