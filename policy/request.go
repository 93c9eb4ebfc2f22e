package policy

import (
	"io/fs"
	"net"
	"net/netip"
	"strconv"

	"github.com/sbx/sbx/policy/allowlist"
	"github.com/sbx/sbx/policy/pattern"
)

// Op is a kind of act that a policy judges.
type Op uint8

const (
	// Read opens a file for reading. Listing a directory is always allowed.
	Read Op = iota
	// Write opens an existing file for writing, or truncates it.
	Write
	// SetMetadata changes mode, owner, times or extended attributes.
	SetMetadata
	// Mkdir makes a directory.
	Mkdir
	// Remove deletes a file or an empty directory.
	Remove
	// Create puts a regular file at a path.
	Create
	// Move takes something from a path by rename or link, or puts there
	// anything that is neither a regular file nor a new directory.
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
	// LookUp asks a name server for Host, most likely so as to connect to Port.
	LookUp
	// Execute starts the program that Command describes.
	Execute
	// SystemCall makes the call that Command names, which is of a kind that is never allowed.
	SystemCall
	// Signal signals the process outside that Command describes.
	Signal
	// Complain is no act. Command is an error message, from a process in the directory Path.
	Complain
)

// ForeignCall is the Command of a SystemCall by a program of another architecture.
const ForeignCall = "the 32-bit kernel interface"

// Via is the call of which a Request judges one end.
type Via uint8

const (
	// Directly is a call that has one end.
	Directly Via = iota
	// Rename is rename(2).
	Rename
	// Exchange is rename(2) with RENAME_EXCHANGE.
	Exchange
	// Link is link(2). Its source is judged as SetMetadata.
	Link
)

// Process says whose directory of /proc a path lies in.
type Process uint8

const (
	// NoProcess is for any other path.
	NoProcess Process = iota
	// Inside is a process of the sandbox.
	Inside
	// Outside is any other process, and one that cannot be told.
	Outside
)

// Request is one act to judge. Beside the act it holds the facts that only the
// one who asks can see, since Decide does not look at the machine.
type Request struct {
	Op Op
	// Path is absolute and clean, and no directory on the way is a symlink.
	Path string
	// Host is a result of ParseHost.
	Host string
	Addr netip.Addr
	Port uint16
	// Command is a result of CommandText.
	Command string

	// Own is set if the target belongs to the run: a listener or terminal that
	// it made, or the file behind a standard stream.
	Own bool
	// OwnEntry is set if Path is, or lies in, an entry of a shared temp directory that
	// this workspace's runs made, or an empty one of the user's. See Decision.SharedEntry.
	OwnEntry bool
	// Linked is set if the file has hard links that the act must not reach, and cannot be replaced by a copy.
	Linked bool
	// SetID is set if the act would give a file a setuid or setgid bit.
	SetID bool
	// OnHost is set if Addr belongs to one of this machine's interfaces.
	OnHost bool
	// Exclusive is set if the act fails where Path exists, as mkdir(2) does.
	Exclusive bool
	// NewOwner is set if the path that Resolved.SettingsOwner names is absent, or was made by the run.
	NewOwner bool
	Via      Via
	Process  Process
	// Type holds the type bits of the file that is opened or that arrives, where they are known.
	Type fs.FileMode
	// From is the present path of a file that arrives at Path by a rename or a link.
	From string
}

// Writes reports whether the act changes a file or a name.
func (q Request) Writes() bool { return q.Op > Read && q.Op < ConnectTCP }

// Verb names the act in a message: read, write, connect, run, call or signal.
func (q Request) Verb() string {
	switch {
	case q.Op == Read:
		return "read"
	case q.Op == Execute:
		return "run"
	case q.Op == SystemCall:
		return "call"
	case q.Op == Signal:
		return "signal"
	case q.Writes():
		return "write"
	}
	return "connect"
}

// Target names what the act is done to.
func (q Request) Target() string {
	if q.Path != "" || q.Command != "" || q.Op == Execute {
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
	// Masked is set on a denied read in whose place a copy without the secrets may be given.
	Masked bool
	// Rule is the path rule that decided, if one did.
	Rule *Rule
	Why  Reason
	// Flag and Value are the narrowest flag that would allow a denied act.
	// Flag is empty if none would, and Value if the flag takes none.
	Flag  Flag
	Value string
}

func allow(c Cause) Decision { return Decision{Allowed: true, Why: c.Reason()} }

func allowBy(rule *Rule) Decision { return Decision{Allowed: true, Rule: rule, Why: rule.Why} }

// deny takes the flag that would allow the act, which may be none.
func deny(c Cause, flag Flag, value string) Decision {
	return Decision{Why: c.Reason(), Flag: flag, Value: value}
}

// Execution is the act of starting a program.
func Execution(program string, args []string) Request {
	return Request{Op: Execute, Command: pattern.CommandText(program, args)}
}

// Inner says what kind of inner address Addr is, such as "private", or returns "" for a public one.
func (q Request) Inner() string {
	if kind := allowlist.Inner(q.Addr); kind != "" || !q.OnHost {
		return kind
	}
	return "this machine"
}
