//go:build !darwin && !(linux && (amd64 || arm64))

package helper

import (
	"context"
	"os"

	"github.com/sbx/sbx/helper/approval"
)

func keepStderr() (*os.File, error) { return os.Stderr, nil }

func (*people) askAtTerminal(context.Context, approval.Request) (_ approval.Answer, ok bool) {
	return approval.Answer{}, false
}
