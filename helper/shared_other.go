//go:build !darwin && !(linux && (amd64 || arm64))

package helper

import (
	"errors"
	"fmt"
	"os"
)

// newScratch always fails here, where no policy confines.
func newScratch(string, []string) (string, error) {
	return "", fmt.Errorf("make a scratch folder: %w", errors.ErrUnsupported)
}

type ahead struct{}

func (*ahead) abandon()   {}
func (*ahead) lookAgain() {}

func (*job) withServices(run func() Outcome) Outcome { return run() }
func (*job) rehearse(*os.File)                       {}

func (*job) prepare() Outcome {
	return refused(fmt.Errorf("%w: sessions need Linux on amd64 or arm64, or macOS", errors.ErrUnsupported))
}
