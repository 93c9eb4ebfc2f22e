package sbxtest

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
)

// InCI reports whether every tool that the tests use must be there: CI is true,
// on the system for which .ci/run installs them.
func InCI() bool { return os.Getenv("CI") == "true" && runtime.GOOS == "linux" }

// Need returns the path of a program. Without it, see Lacks.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Lacks(t, program, err)
	}
	return path
}

// Lacks ends a test that cannot use a program. It skips the test, but in CI it
// fails it, since nobody reads what a green run has skipped.
func Lacks(t testing.TB, program string, cause error) {
	t.Helper()
	if InCI() {
		t.Fatalf("the test needs %s: %v: have .ci/tools install it", program, cause)
	}
	t.Skipf("the test needs %s: %v", program, cause)
}
