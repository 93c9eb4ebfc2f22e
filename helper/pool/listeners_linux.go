//go:build amd64 || arm64

package pool

import "github.com/sbx/sbx/helper/internal/proc"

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
