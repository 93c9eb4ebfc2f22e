//go:build linux && (amd64 || arm64)

package broker

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/helper/internal/tempentry"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// Config is what a Broker works from.
type Config struct {
	Policy *policy.Resolved
	Floor  *landlock.Plan
	Tree   *proc.Tree
	// Capabilities are the command's.
	Capabilities *proc.Capabilities
	// ProxyPort is the helper's proxy on 127.0.0.1, or 0.
	ProxyPort uint16
	Kernel    Kernel
	Monitor   Monitor
	// Journal, if set, records changes to files, for undo.
	Journal *journal.Recorder
	// Features are those of the command's filter.
	Features seccomp.Feature
	// Failed is told why the broker cannot go on. The command must then be ended.
	Failed func(error)
}

// Monitor is told what the command does. The broker holds no lock meanwhile.
type Monitor interface {
	// Denied reports whether a person has allowed the act after all. ctx ends
	// if the caller dies.
	Denied(ctx context.Context, q policy.Request, d policy.Decision) (approved bool)
	// Started is told of each program whose exec the filter sends on.
	Started(pid int, path string, argv []string, dir string)
}

// Broker serves one command. It changes the process's umask and working
// directory, so the rest of the process must depend on neither.
//
// It owns the state that outlasts a call. newWorker gives each handler its part.
type Broker struct {
	config   Config
	listener seccomp.Listener
	proc     caller.Proc
	// dummyFD is a descriptor of no worth, for Listener.WaitKillable.
	dummyFD int
	began   int64

	pool    pool
	load    load
	pathMu  pathLock
	replays replays

	grants    grants
	terminals terminals
	hardLinks hardLinks

	tcp    tcpSockets
	udp    udpSockets
	unix   unixSockets
	copies socketCopies

	ipc    ipcObjects
	stderr errorStream

	layers layers
	inners inners
}

// New prepares a broker, so that all that can fail does so before the command starts.
func New(cfg Config) (*Broker, error) {
	b := &Broker{config: cfg, began: fileClock()}
	b.pathMu.umask = unknownUmask
	b.grants.policy, b.grants.floor = cfg.Policy, cfg.Floor
	own := &sandbox{policy: cfg.Policy, monitor: cfg.Monitor, streams: streamsOf(cfg), proxyPort: cfg.ProxyPort, entries: tempentry.For(cfg.Policy)}
	own.births.start = time.Now()
	b.layers.root, b.layers.tree = &layer{sandboxes: []*sandbox{own}}, cfg.Tree
	var err error
	if b.proc, err = caller.OpenProc(); err != nil {
		return nil, err
	}
	if cfg.Kernel.MayLoseReply {
		if b.dummyFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
			return nil, fmt.Errorf("make an eventfd: %w", err)
		}
	}
	return b, nil
}

// streamsOf describes the descriptors that the command inherits.
func streamsOf(cfg Config) (streams []landlock.Stream) {
	for _, fd := range cfg.Floor.Streams() {
		if stream, ok := landlock.StreamAt(fd); ok {
			streams = append(streams, stream)
		}
	}
	return streams
}

// GrantDirs adds the directories at the top of the workspace that hold nothing
// protected to the floor's ruleset, which must not be in force yet. It only
// affects speed.
func (b *Broker) GrantDirs(ruleset int) { b.grants.addTo(ruleset) }

// Start answers calls from the listener until no process is left.
func (b *Broker) Start(listener seccomp.Listener) {
	b.listener = listener
	if b.config.Kernel.WakesInPlace {
		listener.WakeInPlace(true)
	}
	b.addWorker()
}

// ClaimClient reports, once, whether a connection that the proxy accepted comes
// from the command. Every local user can reach the proxy's port.
func (b *Broker) ClaimClient(client, proxy netip.AddrPort) bool {
	return b.tcp.claimClient(client, proxy)
}

// Close removes what the command left outside its directories. No call changes a
// file after it.
func (b *Broker) Close() {
	b.pathMu.lock() // for good
	own := b.layers.root.innermost()
	for _, s := range append(b.inners.all(), own) {
		s.closeEntries()
	}
	b.ipc.removeAll(own)
}
