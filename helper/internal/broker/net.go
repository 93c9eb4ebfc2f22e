//go:build linux && (amd64 || arm64)

package broker

import (
	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/helper/internal/sockdiag"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// socketHandler carries out the calls on sockets.
//
// The floor cannot judge an address, and another thread can swap the descriptor for
// one of another family. So the broker binds and connects every socket itself, on a
// copy of the descriptor and of the address. SO_PEERCRED therefore gives a server
// sbx's process id (unix(7)).
type socketHandler struct {
	caller *caller.Thread
	judge  *judge
	actor  *actor
	paths  *resolver
	reply  *replier
	pathMu *pathLock

	kernel   *Kernel
	features seccomp.Feature
	tree     *proc.Tree
	tcp      *tcpSockets
	udp      *udpSockets
	unix     *unixSockets
	copies   *socketCopies
	diag     sockdiag.Conn
	// createEntryLocked is fileHandler's: binding to a path makes a file.
	createEntryLocked func(place, policy.Request, func() error) error
}
