//go:build amd64 || arm64

package helper

import (
	"context"
	"errors"

	"github.com/sbx/sbx/helper/internal/broker"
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
	box.config.Monitor = serviceGate{box.config.Monitor, services}
	own, err := broker.New(box.config)
	if err == nil {
		box.broker = own
	}
	return err
}

// serviceGate overrules the denial of a connection that only a service can get.
// It looks each time, so a port is closed again once its service lets go of it.
type serviceGate struct {
	broker.Monitor
	services []string
}

func (g serviceGate) Denied(ctx context.Context, q policy.Request, d policy.Decision) bool {
	return q.Op == policy.ConnectTCP && q.Addr.IsLoopback() && proc.Serve(g.services, q.Port) || g.Monitor.Denied(ctx, q, d)
}

func checkServices(*policy.Resolved) error { return nil }
