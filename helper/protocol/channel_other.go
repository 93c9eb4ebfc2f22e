//go:build !unix

package protocol

import (
	"errors"
	"fmt"
	"os"
)

// NewChannel always fails here.
func NewChannel() (ours, theirs *os.File, err error) {
	return nil, nil, fmt.Errorf("%w: a helper cannot inherit a channel on this system", errors.ErrUnsupported)
}

// HangUp has no channel to end.
func HangUp(*os.File) {}

func inherited(flag, number string) (*os.File, error) {
	if number == "" {
		return nil, nil
	}
	return nil, errors.New(flag + " needs inherited descriptors, which this system lacks: drop it")
}
