//go:build linux && (amd64 || arm64)

package seccomp

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"testing"
)

// Each rule is taken out in turn, for each of its calls, and the expectations
// that the other tests use have to notice.
func TestEveryRuleIsMissed(t *testing.T) {
	cases := map[string][][6]uint64{}
	for name, g := range grids() {
		cases[name] = g.combinations()
	}
	missed := map[string]bool{}
	sets := []Feature{0}
	for i := range bits.Len16(uint16(everyFeature)) {
		sets = append(sets, 1<<i, 1<<i|NoBroker)
	}
	for _, features := range sets {
		options := Options{Features: features, Token: testPass, Helper: testHelper}
		intact := interpret(t, &amd64, amd64.audit, features, amd64.Filter(options))
		byCall := map[string][]rule{}
		for _, r := range options.rules() {
			for name := range strings.FieldsSeq(r.calls) {
				own := r
				own.calls = name
				byCall[name] = append(byCall[name], own)
			}
		}
		for name, rules := range byCall {
			for i, r := range rules {
				key := fmt.Sprint(name, ": ", r.why, r.on, r.off, r.when)
				// A call that has no rule gets ENOSYS too, which TestTableDecidesEveryKnownCall notices.
				if missed[key] || r.do == unsupported && len(r.when) == 0 {
					continue
				}
				m := interpret(t, &amd64, amd64.audit, features, amd64.compile(slices.Delete(slices.Clone(rules), i, i+1)))
				nr, _ := m.number(name)
				missed[key] = slices.ContainsFunc(append(cases[name], [6]uint64{}), func(args [6]uint64) bool {
					want := attempt{name, args, features}.expected()
					return m.run(nr, args) != want && intact.run(nr, args) == want
				})
			}
		}
	}
	for key, noticed := range missed {
		if !noticed {
			t.Errorf("no test fails without the rule for %s", key)
		}
	}
	t.Logf("took out %d rules", len(missed))
}
