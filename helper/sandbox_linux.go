//go:build amd64 || arm64

package helper

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/broker"
	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/helper/internal/spawn"
	"github.com/sbx/sbx/helper/internal/supervise"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// sandbox is the floor, the broker and the proxy of one run.
type sandbox struct {
	policy  *policy.Resolved
	floor   landlock.Plan
	jail    spawn.Jail
	ruleset int
	config  broker.Config
	// broker is this run's own, or that of an outer sbx.
	broker interface {
		ClaimClient(client, proxy netip.AddrPort) bool
		Close()
	}
	env     []string
	monitor *monitor
	kernel  kernel
	early   *prefork
}

func newSandbox(prepared setup.Prepared, j Job, m *monitor, s *supervise.Supervisor, early *prefork) (*sandbox, error) {
	<-early.probed
	k, err := early.kernel, early.err
	if err != nil {
		return nil, fmt.Errorf("cannot keep the guarantee files: %w", err)
	}
	r := prepared.Policy
	box := &sandbox{policy: r, floor: landlock.NewPlan(r, k.abi), env: prepared.Env, monitor: m, kernel: k}
	box.floor.Descriptors = j.descriptors
	box.early, box.jail = early, early.jail
	box.jail.Ruleset = func() (int, error) {
		fd, err := box.floor.Ruleset()
		if err != nil {
			return -1, fmt.Errorf("cannot keep the guarantee files: %w", err)
		}
		return box.complete(fd), nil
	}
	box.config = broker.Config{
		Policy: r, Floor: &box.floor, Tree: s.Tree(), Capabilities: box.jail.Capabilities, Monitor: m, Failed: s.Fail,
		Kernel: k.Kernel, Features: box.features(),
	}
	if box.config.Journal, err = newJournal(j, r, k); err != nil {
		return nil, err
	}
	ready := make(chan struct{})
	defer close(ready)
	if prepared.UsesProxy() {
		box.config.ProxyPort, box.env, err = startProxy(m, j.Env, prepared, func(c net.Conn) bool {
			<-ready
			return box.broker != nil && box.broker.ClaimClient(c.RemoteAddr().(*net.TCPAddr).AddrPort(), c.LocalAddr().(*net.TCPAddr).AddrPort())
		})
		if err != nil {
			return nil, err
		}
	}
	if k.outer != nil {
		box.broker = k.outer
		return box, box.join()
	}
	own, err := broker.New(box.config)
	if err != nil {
		return nil, err
	}
	box.broker = own
	s.CountSharedMemory(own.SharedMemory)
	return box, nil
}

// complete adds the broker's own grants to the floor's ruleset.
func (box *sandbox) complete(ruleset int) int {
	if own, ok := box.broker.(*broker.Broker); ok {
		own.GrantDirs(ruleset)
	}
	box.ruleset = ruleset
	return ruleset
}

// outerNeeds are the calls that only the outermost filter can send to a broker.
var outerNeeds = []struct {
	feature seccomp.Feature
	lacks   string
}{
	{seccomp.TrapWrites | seccomp.TrapMetadata, "cannot keep the guarantees protect and metadata, which the outer sbx has waived: use --waive protect,metadata here too"},
	{seccomp.TrapReads, "cannot keep the guarantee secrets, or report reads, since the outer sbx does not watch reads: give it --audit or a --deny-read glob"},
	{seccomp.TrapExec, "cannot judge or log programs, since the outer sbx does not watch them: give it --audit or deny_command too"},
}

func (box *sandbox) join() error {
	for _, need := range outerNeeds {
		if box.config.Features&need.feature&^box.kernel.outer.Features != 0 {
			return errors.New(need.lacks)
		}
	}
	return box.kernel.outer.Join(box.config, box.jail.Token)
}

// features says which calls the broker has to see.
func (box *sandbox) features() (features seccomp.Feature) {
	p := box.policy.Policy
	for _, f := range []struct {
		feature seccomp.Feature
		needed  bool
	}{
		{seccomp.TrapWrites, !box.floor.NeedsNoBroker || !p.Waives(policy.Protect) || !p.Waives(policy.Metadata)},
		{seccomp.TrapReads, box.floor.TrapReads},
		{seccomp.TrapMetadata, !p.Waives(policy.Metadata)},
		{seccomp.TrapSignals, !box.floor.ScopesSignals()},
		{seccomp.TrapOwners, !box.floor.ScopesOwners()},
		{seccomp.TrapSends, !box.policy.OpenNetwork() && !box.kernel.NoPidfdGetfd && !p.Seccomp.NoIPSockets},
		{seccomp.NoPidfdGetfd, box.kernel.NoPidfdGetfd},
		{seccomp.Nested, box.kernel.outer != nil},
		{seccomp.TrapExec, broker.WatchesPrograms(box.policy) || box.floor.TrapReads},
		{seccomp.GPU, p.AllowGPU},
		{seccomp.OpenNetwork, box.policy.OpenNetwork()},
		{seccomp.NoIPSockets, p.Seccomp.NoIPSockets},
	} {
		if f.needed {
			features |= f.feature
		}
	}
	return features
}

func (box *sandbox) start(c spawn.Command) (int, error) {
	// Whatever the caller left open would lead around the policy.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return 0, fmt.Errorf("close inherited descriptors: %w", err)
	}
	keepOpen(box.floor.Descriptors)
	options := seccomp.Options{Features: box.config.Features, Block: box.policy.Policy.Seccomp.Block, Token: box.jail.Token}
	c.Jail = &box.jail
	if box.kernel.noBroker != nil {
		return box.startWithoutBroker(c, options, box.kernel.noBroker.Error())
	}
	child, err := box.early.take(box.policy.Policy, options.Features)
	if err != nil {
		return 0, err
	}
	pid, listener, err := child.Exec(c)
	own, ok := box.broker.(*broker.Broker)
	if !ok {
		return pid, err
	}
	if failed, ok := errors.AsType[*spawn.Error](err); ok && failed.Stage == spawn.Filtering {
		why := fmt.Sprintf("this system gives no seccomp listener (%v)", failed.Errno)
		if failed.Errno == unix.EBUSY {
			why = "another program holds the one seccomp listener, as WSL2 does with mirrored networking"
		}
		return box.startWithoutBroker(c, options, why)
	} else if err == nil {
		own.Start(seccomp.Listener(listener))
		// Freeing the rules takes a while: better beside the command than at exit.
		_ = unix.Close(box.ruleset)
	}
	return pid, err
}

func (box *sandbox) close() { box.broker.Close() }

// interpret has nothing to do: here every status is the command's own.
func (*sandbox) interpret(o protocol.Outcome) protocol.Outcome { return o }
