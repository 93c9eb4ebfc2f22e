package helper

import (
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

// ahead is empty here: sandbox-exec takes the whole profile at once.
type ahead struct{ tree *proc.Tree }

func (*ahead) make(*job, *policy.Resolved)          {}
func (*ahead) resolved(*job) *policy.Resolved       { return nil }
func (*ahead) headStart(p policy.Policy) *headStart { return newHeadStart(p) }
func (*ahead) lookAgain()                           {}
func (*ahead) abandon()                             {}
