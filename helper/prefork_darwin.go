package helper

import "github.com/sbx/sbx/policy"

// prefork has nothing to do here: sandbox-exec takes the whole profile at once.
type prefork struct{}

func newPrefork(policy.Policy) *prefork { return nil }

func (*prefork) abandon() {}
