//go:build linux && (amd64 || arm64)

// Command dump prints the rules of the seccomp filter, each with its reason:
//
//	go run ./seccomp/internal/dump [FEATURE...]
//
// A FEATURE is the name of a [seccomp.Feature]. With none, it prints the filter of the
// default policy on a current kernel.
package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sbx/sbx/seccomp"
)

var features = map[string]seccomp.Feature{
	"TrapWrites":    seccomp.TrapWrites,
	"TrapReads":     seccomp.TrapReads,
	"TrapMetadata":  seccomp.TrapMetadata,
	"TrapSignals":   seccomp.TrapSignals,
	"TrapSends":     seccomp.TrapSends,
	"TrapExec":      seccomp.TrapExec,
	"TrapOwners":    seccomp.TrapOwners,
	"OpenNetwork":   seccomp.OpenNetwork,
	"NoIPSockets":   seccomp.NoIPSockets,
	"GPU":           seccomp.GPU,
	"NoBroker":      seccomp.NoBroker,
	"Nested":        seccomp.Nested,
	"NoPidfdGetfd":  seccomp.NoPidfdGetfd,
	"OpenSockets":   seccomp.OpenSockets,
	"OpenProcesses": seccomp.OpenProcesses,
}

const preamble = `# The first rule that matches a call decides. Any other call fails with ENOSYS,
# and one of a foreign architecture ends the process. argN is the low 32 bits of
# an argument, counted from 0. The helper's token, which is random, is shown as 0.
`

func main() {
	text, err := dump(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "dump:", err)
		os.Exit(2)
	}
	fmt.Print(text)
}

func dump(names []string) (string, error) {
	if len(names) == 0 {
		names = []string{"TrapWrites", "TrapMetadata"}
	}
	var options seccomp.Options
	for _, name := range names {
		feature, ok := features[name]
		if !ok {
			known := strings.Join(slices.Sorted(maps.Keys(features)), ", ")
			return "", fmt.Errorf("there is no feature %q: choose from %s", name, known)
		}
		options.Features |= feature
	}
	var out strings.Builder
	fmt.Fprintf(&out, "# Features: %s\n%s", strings.Join(names, " "), preamble)
	for _, rule := range options.Rules() {
		fmt.Fprintln(&out)
		for calls := range slices.Chunk(rule.Calls, 6) {
			fmt.Fprintln(&out, strings.Join(calls, " "))
		}
		for _, condition := range rule.When {
			fmt.Fprintf(&out, "\tif %s\n", condition)
		}
		fmt.Fprintf(&out, "\t%s: %s\n", rule.Action, rule.Why)
	}
	return out.String(), nil
}
