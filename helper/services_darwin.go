package helper

import (
	"fmt"
	"net/netip"

	"github.com/sbx/sbx/policy"
)

// checkServices leaves the opening of a port to the user, since Seatbelt opens
// it to whichever program holds it.
func checkServices(r *policy.Resolved) error {
	for _, s := range r.Policy.Services {
		if !r.Decide(policy.Request{Op: policy.ConnectTCP, Addr: netip.IPv6Loopback(), Port: s.Port}).Allowed {
			return fmt.Errorf("%w: macOS cannot tell service %.40q from a program outside: allow its port with --allow-port %d", policy.ErrInvalid, s.Name, s.Port)
		}
	}
	return nil
}

func (*sandbox) reach([]string) error { return nil }
