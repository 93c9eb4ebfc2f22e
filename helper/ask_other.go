//go:build !darwin && !(linux && (amd64 || arm64))

package helper

import (
	"context"

	"github.com/sbx/sbx/helper/approval"
)

func askAtTerminal(context.Context, approval.Request, pauser) (_ approval.Answer, ok bool) {
	return approval.Answer{}, false
}
