package helper

import "github.com/sbx/sbx/policy"

// headStart has nothing to do here: sandbox-exec takes the whole profile at once.
type headStart struct{}

func newHeadStart(policy.Policy) *headStart { return nil }

func (*headStart) abandon() {}
