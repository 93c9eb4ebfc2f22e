//go:build !darwin && !(linux && (amd64 || arm64))

package prompt

import (
	"context"

	"github.com/sbx/sbx/helper/approval"
)

func (*Approvers) askAtTerminal(context.Context, approval.Request) (_ approval.Answer, ok bool) {
	return approval.Answer{}, false
}
