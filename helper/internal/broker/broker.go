//go:build linux && (amd64 || arm64)

package broker

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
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
	// Features are those of the command's filter.
	Features seccomp.Feature
	// Failed hears why the broker cannot go on. The command must then be ended.
	Failed func(error)
}

// Kernel is what the broker has to do without on older kernels.
type Kernel struct {
	// Interrupts is set if a signal can cancel a call that the broker has received.
	Interrupts                 bool
	ThreadPidfds, WakesInPlace bool
	// DropsAnswers is set if a signal that comes just before an answer may
	// still cancel the call, unless its thread has woken since it was received.
	DropsAnswers bool
	// NoBorrowing is set where pidfd_getfd is refused.
	NoBorrowing bool
}

// Monitor hears what the command does. The broker holds no lock meanwhile.
type Monitor interface {
	// Denied reports whether a person has allowed the act after all. ctx ends
	// if the caller dies.
	Denied(ctx context.Context, q policy.Request, d policy.Decision) (approved bool)
	// Started hears of each program whose exec the filter sends on.
	Started(pid int, path string, argv []string, dir string)
}

// Broker serves one command. It changes the process's umask and folder, so the
// rest of the process must depend on neither.
type Broker struct {
	Config
	listener seccomp.Listener
	// procDir is /proc, and ownFDs this process's /proc/self/fd.
	procDir, ownFDs int
	ceiling         int
	// bait is a descriptor of no worth, for Listener.Hold.
	bait int

	pool

	// granted are the folders that GrantFolders added to the floor.
	granted map[inode]bool
	spares  spares

	// names is held from each check of a path to its act: shared by most, and
	// alone by whatever moves a name or changes state that all threads share.
	names sync.RWMutex
	umask int

	replays   replays
	layers    layers
	guests    guests
	kept      keptSockets
	terminals terminals
	ipc       ipcObjects
	tcp       tcpSockets
	unix      unixSockets
}

// New prepares a broker, so that all that can fail does so before the command starts.
func New(cfg Config) (*Broker, error) {
	b := &Broker{Config: cfg, umask: -1, ceiling: descriptorCeiling()}
	b.layers.root = &layer{sandboxes: []*sandbox{{policy: cfg.Policy, monitor: cfg.Monitor, streams: standardStreams(), proxyPort: cfg.ProxyPort}}}
	var err error
	if b.procDir, err = unix.Open("/proc", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		b.ownFDs, err = unix.Openat(b.procDir, "self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("open /proc: %w: sbx needs /proc mounted", err)
	}
	if cfg.Kernel.DropsAnswers {
		if b.bait, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
			return nil, fmt.Errorf("make an eventfd: %w", err)
		}
	}
	return b, nil
}

func standardStreams() (streams []landlock.Stream) {
	for fd := range 3 {
		if stream, ok := landlock.StreamAt(fd); ok {
			streams = append(streams, stream)
		}
	}
	return streams
}

// Start answers calls from the listener until no process is left.
func (b *Broker) Start(listener seccomp.Listener) {
	b.listener = listener
	if b.Kernel.WakesInPlace {
		listener.WakeInPlace(true)
	}
	b.addWorker()
}

// Close removes what the command left outside its folders. No call changes a
// file after it.
func (b *Broker) Close() {
	b.names.Lock()
	own := b.layers.root.innermost()
	for _, s := range append(b.guests.all(), own) {
		s.memory.removeAll()
	}
	b.ipc.removeAll(own)
}

// share takes names for an act that may run beside others.
func (b *Broker) share() (release func()) {
	b.names.RLock()
	return b.names.RUnlock
}

// exclude takes names for an act that nothing may come between.
func (b *Broker) exclude() (release func()) {
	b.names.Lock()
	return b.names.Unlock
}

// shareWithUmask is share for an act that makes a file. The kernel has to apply
// the caller's umask itself, because a default ACL overrides it.
func (b *Broker) shareWithUmask(umask int) (release func()) {
	b.names.RLock()
	if b.umask == umask {
		return b.names.RUnlock
	}
	b.names.RUnlock()
	return b.excludeWithUmask(umask)
}

func (b *Broker) excludeWithUmask(umask int) (release func()) {
	b.names.Lock()
	b.umask = umask
	unix.Umask(umask)
	return b.names.Unlock
}
