//go:build !darwin && !(linux && (amd64 || arm64))

package setup

import (
	"errors"
	"fmt"
)

// NewSharedScratch always fails here, where no policy confines.
func (Context) NewSharedScratch() (string, error) {
	return "", fmt.Errorf("make a scratch folder: %w", errors.ErrUnsupported)
}
