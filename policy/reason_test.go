package policy

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestEveryCauseHasWordsOfItsOwn(t *testing.T) {
	seen := map[string]bool{"": true}
	for cause := NoCause + 1; cause < causeCount; cause++ {
		words := cause.With("x").String()
		if seen[words] {
			t.Errorf("cause %d is worded %q", cause, words)
		}
		seen[words] = true
	}
}

func TestSortIsStableByRank(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for size := range 200 {
		var rules Rules
		for i := range size {
			rules.Add(Rule{
				Effect: Effect(r.IntN(4)), Source: Source(r.IntN(2)), Path: strings.Repeat("/a", 1+r.IntN(4)),
				Glob: strings.Repeat("*", r.IntN(2)), Existing: strconv.Itoa(i),
			})
		}
		want := slices.Clone(rules)
		slices.SortStableFunc(want, func(a, b Rule) int { return cmp.Compare(a.rank(), b.rank()) })
		if rules.Sort(); !reflect.DeepEqual(rules, want) {
			t.Fatalf("%d rules: got %v", size, rules)
		}
	}
}
