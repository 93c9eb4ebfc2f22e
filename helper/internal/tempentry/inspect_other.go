//go:build !linux

package tempentry

import (
	"errors"
	"os"
)

// inspect finds nothing here, where no broker sees who makes an entry.
func inspect(string) (facts, bool) { return facts{}, false }

func openDir(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func touchLink(string) {}
