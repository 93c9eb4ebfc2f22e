package limits

import (
	"math"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
)

func TestALimitCanBeReachedAndNotPassed(t *testing.T) {
	l := policy.Limits{Pids: 4, Memory: 1536 << 20, CPUTime: time.Minute}
	if over := judge(l, usage{4, 1088, 1536 << 20, time.Minute}); over != nil {
		t.Errorf("at the limits: %v", over)
	}
	for want, u := range map[string]usage{
		"4 processes": {processes: 5}, "1088 threads": {threads: 1089},
		"1536M of memory": {memory: 1536<<20 + 1}, "1m0s of CPU time": {cpu: time.Minute + 1},
	} {
		if over := judge(l, u); over == nil || over.what != want {
			t.Errorf("%+v: got %v, want %s", u, over, want)
		}
		for _, none := range []policy.Limits{{}, {Pids: math.MaxUint64, Memory: math.MaxUint64}} {
			if over := judge(none, u); over != nil {
				t.Errorf("%+v under %+v: %v", u, none, over)
			}
		}
	}
}

func TestPause(t *testing.T) {
	for _, c := range []struct {
		limits     policy.Limits
		used       uint64
		cost, want time.Duration
	}{
		{policy.Limits{Memory: math.MaxUint64}, 0, 0, longestPause},
		{policy.Limits{Memory: 1 << 30}, 1<<30 - 400<<20, 0, 50 * time.Millisecond},
		{policy.Limits{Memory: 1 << 30}, 1 << 30, 0, shortestPause},
		{policy.Limits{Pids: 1}, 0, 2 * time.Millisecond, 40 * time.Millisecond},
		{policy.Limits{Pids: 1}, 0, time.Second, longestPause},
	} {
		if got := pause(c.limits, usage{memory: c.used}, c.cost); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
