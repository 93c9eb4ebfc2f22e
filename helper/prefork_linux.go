//go:build amd64 || arm64

package helper

import (
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/helper/internal/spawn"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// prefork is the work that needs no resolved policy, and so goes on beside
// resolving it: asking the kernel, and forking a child with the likeliest filter.
type prefork struct {
	probed, forked chan struct{}

	kernel kernel
	err    error
	// jail has the capabilities and the pass.
	jail spawn.Jail

	child    *spawn.Child
	features seccomp.Feature
}

func newPrefork(p policy.Policy) *prefork {
	h := &prefork{probed: make(chan struct{}), forked: make(chan struct{})}
	go func() {
		// math/rand/v2 draws from ChaCha8, seeded by the kernel, so the command cannot
		// guess this. crypto/rand would cost every start its initialisation.
		h.jail.Token = rand.Uint64()
		if h.kernel, h.err = probeKernel(); h.err == nil {
			h.jail.Capabilities, h.err = proc.KeptCapabilities()
		}
		close(h.probed)
		if h.err == nil && h.kernel.noBroker == nil {
			guess := sandbox{policy: &policy.Resolved{Policy: p}, floor: landlock.Plan{ABI: h.kernel.abi}, kernel: h.kernel}
			h.features = guess.features()
			h.child, _ = spawn.Fork(h.jailFor(p, h.features)) // start tries again, and reports
		}
		close(h.forked)
		select {} // the child dies with this thread
	}()
	return h
}

func (h *prefork) jailFor(p policy.Policy, features seccomp.Feature) *spawn.Jail {
	jail := h.jail
	jail.Filter = seccomp.Native().Filter(seccomp.Options{Features: features, Block: p.Seccomp.Block, Token: jail.Token, Helper: uint32(unix.Getpid())})
	if h.kernel.outer == nil {
		jail.Flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
		if !h.kernel.NoWaitKillable {
			jail.Flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
		}
	}
	return &jail
}

// take returns a child with a filter of these features: the early one, if it guessed right.
func (h *prefork) take(p policy.Policy, features seccomp.Feature) (*spawn.Child, error) {
	<-h.forked
	if child := h.child; child != nil && h.features == features {
		h.child = nil
		return child, nil
	}
	h.abandon()
	return spawn.Fork(h.jailFor(p, features))
}

// abandon ends the early child, unless it has been taken.
func (h *prefork) abandon() {
	if <-h.forked; h.child != nil {
		h.child.Abandon()
		h.child = nil
	}
}
