package conformance

import (
	"testing"

	"pgregory.net/rapid"
)

func TestRandomCallsInWritablePlaces(t *testing.T) { randomCalls(t, false) }

func TestRandomCallsAtGuardedPlaces(t *testing.T) { randomCalls(t, true) }

func randomCalls(t *testing.T, guarded bool) {
	t.Helper()
	eachSetting(t, func(t *testing.T, s setting) {
		tally := map[string]int{}
		rapid.Check(t, func(rt *rapid.T) {
			w := newTwins(t, rt, s, tally)
			w.run(prelude(guarded)...)
			steps := rapid.Custom(func(rt *rapid.T) step { return dice{rt, saltFor(t.Name()), guarded}.step() })
			rt.Repeat(map[string]func(*rapid.T){"call": func(rt *rapid.T) { w.run(steps.Draw(rt, "step")) }})
			w.finish()
		})
		t.Log(tally)
		if guarded && tally[refused] == 0 {
			t.Error("no call was refused, so the test proved nothing")
		}
	})
}
