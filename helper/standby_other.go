//go:build !unix

package helper

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// NewChannel always fails here.
func NewChannel() (ours, theirs *os.File, err error) {
	return nil, nil, fmt.Errorf("%w: a helper cannot inherit a channel on this system", errors.ErrUnsupported)
}

// HangUp has no channel to end.
func HangUp(*os.File) {}

func ownSession() *syscall.SysProcAttr { return nil }

// divert puts a pipe in place of one of this process's streams, and returns its other end.
func divert(stream *os.File) (output *os.File, restore func(), _ error) {
	variable := &os.Stdout
	if stream != os.Stdout {
		variable = &os.Stderr
	}
	output, input, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	*variable = input
	return output, func() {
		*variable = stream
		_ = input.Close()
	}, nil
}
