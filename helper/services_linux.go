//go:build amd64 || arm64

package helper

import (
	"errors"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

func identity(pid int) string { return proc.Identity(pid) }

func portIsHeld(port uint16) bool {
	sockets, _ := proc.Listeners(port) // without the list, no service counts as listening
	return len(sockets) > 0
}

// listens reports whether a service is up. One that is not confined can have
// another program listen for it, as docker does.
func listens(helper string, port uint16, confined bool) bool {
	if !confined {
		return answers(port)
	}
	return proc.Serve([]string{helper}, port)
}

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
