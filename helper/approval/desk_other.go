//go:build !unix

package approval

import (
	"errors"
	"fmt"
)

// Publish needs unix sockets.
func (m *Manager) Publish(d Desk) (stop func(), err error) {
	_, err = d.callAll(call{})
	return nil, err
}

func (Desk) callAll(call) ([]reply, error) {
	return nil, fmt.Errorf("answer from another terminal: %w on this system", errors.ErrUnsupported)
}
