//go:build !unix

package approval

import (
	"errors"
	"fmt"
)

// Publish needs unix sockets.
func (m *Manager) Publish(d SocketDir) (stop func(), err error) {
	_, err = d.callAll(call{})
	return nil, err
}

func (SocketDir) callAll(call) ([]reply, error) {
	return nil, fmt.Errorf("answer from another terminal: %w on this system", errors.ErrUnsupported)
}
