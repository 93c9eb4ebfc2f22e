//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"context"
	"fmt"
	"net"

	"github.com/sbx/sbx/helper/internal/proxy"
	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/policy"
)

// startProxy serves the allowlist on loopback until the helper exits. It
// returns the port, and the command's environment with the proxy in it.
func startProxy(m *monitor, helperEnv []string, run setup.Prepared, admit func(net.Conn) bool) (uint16, []string, error) {
	server, err := proxy.New(proxy.Config{
		Env: helperEnv, Decide: m.decide, Refused: m.refused,
		Credentials: m.policy.Policy.Credentials, Logins: run.Tools.Logins, Authorities: run.Tools.Authorities,
	})
	if err != nil {
		return 0, nil, err
	}
	commandEnv, err := server.CredentialEnv(run.Env, m.policy.Scratch)
	if err != nil {
		return 0, nil, err
	}
	plain := net.ListenConfig{Control: unpaced}
	plain.SetMultipathTCP(false) // a connection is admitted by its one pair of addresses
	listener, err := plain.Listen(context.Background(), "tcp4", "127.0.0.1:0")
	if err != nil {
		return 0, nil, fmt.Errorf("%w: the allowlist's proxy cannot listen: %w: bring up the loopback interface", policy.ErrInvalid, err)
	}
	go server.Serve(guardedListener{listener, admit}) //nolint:errcheck // without it the command has no way out, which is safe
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	return port, proxy.Env(commandEnv, port), nil
}

// guardedListener keeps other local programs from using the proxy, and with it
// the login of the user's own next hop.
type guardedListener struct {
	net.Listener
	admit func(net.Conn) bool
}

func (l guardedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.admit(conn) {
			return conn, err
		}
		_ = conn.Close()
	}
}
