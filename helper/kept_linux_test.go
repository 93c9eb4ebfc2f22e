//go:build amd64 || arm64

package helper

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// waiting returns a job, and what a Standby would have made for it.
func waiting(t *testing.T) (j *job, home string) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	abi, abiErr := landlock.ABI()
	if err != nil || abiErr != nil {
		t.Fatal(err, abiErr)
	}
	home = top + "/home"
	for _, dir := range []string{home + "/.ssh", home + "/.cache", top + "/ws"} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	j = &job{policy: policy.Policy{Mode: policy.ReadOnly}, workspace: top + "/ws", env: []string{"HOME=" + home}, scratch: top + "/scratch"}
	r, err := j.bind(j.scratch)
	if err != nil {
		t.Fatal(err)
	}
	// Other programs change the folders above this one.
	for range 100 {
		j.ahead = ahead{}
		j.ahead.build(j, r, abi)
		_ = unix.Close(j.ahead.ruleset)
		if j.ahead.policy != nil {
			return j, home
		}
	}
	t.Fatal("nothing was made ahead")
	return nil, ""
}

func TestWhatWasMadeAheadServesAnyTimeout(t *testing.T) {
	for range 100 {
		j, _ := waiting(t)
		j.policy.Limits.Timeout = time.Second
		if r := j.ahead.resolved(j); r != nil {
			if floor, _ := j.ahead.floorOf(r, 0); floor != j.ahead.floor || r.Policy.Limits != j.policy.Limits {
				t.Errorf("the floor was made anew, or the limits are %+v", r.Policy.Limits)
			}
			return
		}
	}
	t.Error("the policy was resolved anew each time")
}

func TestWhatWasMadeAheadServesNothingElse(t *testing.T) {
	for name, change := range map[string]func(j *job, home string) error{
		"policy":      func(j *job, _ string) error { j.policy.DenyRead = []string{"a"}; return nil },
		"environment": func(j *job, _ string) error { j.env = append([]string{"A=b"}, j.env...); return nil },
		"workspace":   func(j *job, home string) error { j.workspace = home; return nil },
		"scratch":     func(j *job, _ string) error { j.scratch += "2"; return nil },
		"a new file":  func(_ *job, home string) error { return os.WriteFile(home+"/new", nil, 0o600) },
		"a new secret, during a question": func(j *job, home string) error {
			j.ahead.lookAgain()
			time.Sleep(4 * surveyLasts)
			return os.Symlink("elsewhere", home+"/.netrc")
		},
	} {
		j, home := waiting(t)
		if err := change(j, home); err != nil {
			t.Fatal(err)
		}
		if j.ahead.resolved(j) != nil {
			t.Errorf("%s: the old policy was used", name)
		}
	}
}

// The survey can be over before the helper makes a removed scratch folder anew.
func TestWhatWasMadeAheadDoesNotServeANewScratchFolder(t *testing.T) {
	for range 20 { // other programs' changes can hide the fault
		j, _ := waiting(t)
		j.ahead.lookAgain()
		j.ahead.sameInodes <- <-j.ahead.sameInodes
		j.ahead.looked = time.Now().Add(time.Hour)
		if r, err := j.bindShared(); err != nil || r == j.ahead.current {
			t.Fatalf("the ruleset that lacks the folder was used, or: %v", err)
		}
	}
}
