//go:build amd64 || arm64

package helper

import (
	"errors"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

// reach lets the command connect to the services of these helpers.
func (box *sandbox) reach(services []string) error {
	if len(services) == 0 {
		return nil
	}
	if box.kernel.outer != nil {
		return errors.New("services cannot be reached from inside another sbx: name them in the outer one's config")
	}
	// It looks each time, so a port is closed again once its service lets go of it.
	box.monitor.serves = func(q policy.Request) bool {
		return q.Op == policy.ConnectTCP && q.Addr.IsLoopback() && proc.Serve(services, q.Port)
	}
	return nil
}

func checkServices(*policy.Resolved) error { return nil }
