//go:build linux && (amd64 || arm64)

package broker

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy/wire"
	"github.com/sbx/sbx/seccomp"
)

// Outer is the broker of the sbx that this process runs inside.
type Outer struct {
	// ABI is the kernel's Landlock version.
	ABI int
	// Features are those of the outer filter. No inner filter can add to what
	// the broker sees.
	Features seccomp.Feature
	token    uint64
}

func nestPrctl(ask uintptr, args ...uintptr) (int, error) {
	args = append(args, 0, 0, 0)
	return unix.PrctlRetInt(seccomp.NestPrctl, ask, args[0], args[1], args[2])
}

// FindOuter returns nil unless this process runs inside sbx.
func FindOuter() *Outer {
	answer, err := nestPrctl(askFeatures)
	if err != nil {
		return nil
	}
	return &Outer{ABI: answer & (1<<featureShift - 1), Features: seccomp.Feature(answer >> featureShift)}
}

// Join has the outer broker enforce cfg on the child that shows token, and
// relays what it hears to cfg's Monitor.
func (o *Outer) Join(cfg Config, token uint64) error {
	exported, err := wire.Export(cfg.Policy)
	if err != nil {
		return err
	}
	text, err := json.Marshal(joining{exported, streamsOf(cfg), cfg.ProxyPort, token})
	if err != nil {
		return err
	}
	fd, _, errno := unix.Syscall6(unix.SYS_PRCTL, seccomp.NestPrctl, askJoin,
		uintptr(unsafe.Pointer(&text[0])), uintptr(len(text)), 0, 0)
	if errno != 0 {
		return fmt.Errorf("the outer sbx did not take the policy (%w): use the same version of sbx inside and outside", errno)
	}
	o.token = token
	go relay(os.NewFile(fd, "outer"), cfg.Monitor)
	return nil
}

func relay(channel *os.File, m Monitor) {
	defer channel.Close()
	for events, answers := jsontext.NewDecoder(channel), jsontext.NewEncoder(channel); ; {
		var e event
		if json.UnmarshalDecode(events, &e, wire.Raw()) != nil {
			return
		}
		if e.Request == nil {
			m.Started(e.PID, e.Path, e.Argv, e.Dir)
		}
		if json.MarshalEncode(answers, e.Request != nil && m.Denied(context.Background(), *e.Request, e.Decision)) != nil {
			return
		}
	}
}

// ClaimClient is Broker.ClaimClient.
func (o *Outer) ClaimClient(client, proxy netip.AddrPort) bool {
	_, err := nestPrctl(askClaim, uintptr(o.token), uintptr(client.Port()), uintptr(proxy.Port()))
	return err == nil && client.Addr().Unmap() == localhost()
}

// Close is Broker.Close.
func (o *Outer) Close() {
	_, _ = nestPrctl(askLeave, uintptr(o.token)) // it fails if nothing was started
}
