//go:build !unix

package helper

import (
	"errors"
	"os"
)

func openChannel(string) (*os.File, error) {
	return nil, errors.New(flagOutcome + " needs inherited descriptors, which this system lacks: drop it")
}
