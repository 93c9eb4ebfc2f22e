package environ_test

import (
	"os"
	"testing"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
)

// BenchmarkFilter is what every start pays, for the environment that the test has.
func BenchmarkFilter(b *testing.B) {
	var r policy.Resolved
	env := os.Environ()
	for b.Loop() {
		environ.ForCommand(&r, environ.ForHelper(r.Policy, env))
	}
}
