//go:build !linux && !darwin

package audit

import (
	"errors"
	"os"
)

func openAppend(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func openExactly(string, int) (*os.File, error) { return nil, errors.ErrUnsupported }
