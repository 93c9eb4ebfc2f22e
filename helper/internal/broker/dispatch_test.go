//go:build linux && (amd64 || arm64)

package broker

import (
	"fmt"
	"testing"

	"github.com/sbx/sbx/seccomp"
)

func TestTableHasTheCallsThatTheFilterSendsOn(t *testing.T) {
	all := seccomp.TrapWrites | seccomp.TrapReads | seccomp.TrapMetadata | seccomp.TrapSignals | seccomp.TrapSends |
		seccomp.TrapExec | seccomp.TrapOwners
	trapped := map[string]bool{}
	for _, rule := range (seccomp.Options{Features: all}).Rules() {
		for _, name := range rule.Calls {
			trapped[name] = trapped[name] || rule.Action == seccomp.ToBroker
		}
	}
	for nr := range int32(seccomp.Native().Len()) {
		name := seccomp.Native().Name(nr)
		want(t, name+" has a handler", handlers().of(nr) != &unknownCall, trapped[name])
	}
	for _, nr := range []int32{-1, int32(seccomp.Native().Len())} {
		want(t, fmt.Sprint("call ", nr), handlers().of(nr), &unknownCall)
	}
}
