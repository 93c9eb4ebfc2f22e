//go:build !unix

package transform

import (
	"fmt"
	"os"
)

func newChannel() (ours, theirs *os.File, err error) {
	return nil, nil, fmt.Errorf("%w: the helper cannot report on this system: use Command in place of Run", ErrUnavailable)
}

func hangUp(*os.File) {}
