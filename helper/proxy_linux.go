//go:build amd64 || arm64

package helper

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// unpaced gives the proxy's connections the congestion control that every user
// may choose. A system's BBR would pace them by timers, which only slows loopback.
func unpaced(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptString(int(fd), unix.SOL_TCP, unix.TCP_CONGESTION, "reno") // it only affects speed
	})
}
