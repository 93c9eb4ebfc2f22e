//go:build linux && (amd64 || arm64)

package broker

import (
	"net/netip"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/seccomp"
)

// nestHandler carries out the calls by which a process confines itself further: with
// Landlock, or by running sbx. The broker acts outside the caller's Landlock domain,
// so it has to know of both, or it would give back what the process gave up.
type nestHandler struct {
	caller *caller.Thread
	judge  *judge
	paths  *resolver

	layers *layers
	inners *inners
	// abi and features are this run's, which an inner sbx asks for.
	abi      int
	features seccomp.Feature
	// claimClient and dismiss are the Broker's.
	claimClient func(client, proxy netip.AddrPort) bool
	dismiss     func(*sandbox)
}
