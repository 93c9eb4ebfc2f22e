package landlock_test

import (
	"os"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// threadABI is the newest ABI that one thread of a Go program can be put under
// on any kernel: the first signal scopes cut it off from the other threads.
func threadABI(t *testing.T) int {
	if sbxtest.Nested() {
		t.Skip("an outer sbx applies one thread's ruleset to its whole process")
	}
	abi, err := landlock.ABI()
	if err != nil {
		t.Skip(err)
	}
	return min(abi, 5)
}

// confined runs body under the plan, on a thread that ends with it.
func confined(p landlock.Plan, body func()) error {
	ruleset, err := p.Ruleset()
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := landlock.Restrict(ruleset)
		if err == nil {
			body()
		}
		done <- err
	}()
	return <-done
}

func opens(name string, flags int) bool {
	fd, err := unix.Open(name, flags|unix.O_CLOEXEC, 0o644)
	return err == nil && unix.Close(fd) == nil
}

func TestKernelEnforcesThePlan(t *testing.T) {
	abi := threadABI(t)
	eachWorld(t, func(t *testing.T, w world) {
		rapid.Check(t, func(t *rapid.T) {
			r := w.draw(t)
			p := landlock.NewPlan(r, rapid.IntRange(1, abi).Draw(t, "abi"))
			read, wrote, truncated, made := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
			if err := confined(p, func() {
				for _, name := range w.files {
					read[name], wrote[name], truncated[name] = opens(name, unix.O_RDONLY), opens(name, unix.O_WRONLY), unix.Truncate(name, 0) == nil
				}
				for _, dir := range w.dirs {
					made[dir+"/made"] = unix.Mkdir(dir+"/made", 0o755) == nil && unix.Rmdir(dir+"/made") == nil
				}
			}); err != nil {
				t.Fatal(err)
			}
			for _, name := range w.files {
				if read[name] != reads(p, name) || !p.TrapReads && read[name] != allows(r, policy.Read, name) {
					t.Fatalf("read %s: the kernel said %t\n%+v", name, read[name], p)
				}
				if wrote[name] != p.Writes(name) || wrote[name] && !allows(r, policy.Write, name) || p.ABI >= 3 && truncated[name] != wrote[name] {
					t.Fatalf("write %s: the kernel said %t, and to truncation %t\n%+v", name, wrote[name], truncated[name], p)
				}
			}
			for name, ok := range made {
				if ok != p.Writes(name) || ok && !allows(r, policy.Mkdir, name) {
					t.Fatalf("mkdir %s: the kernel said %t\n%+v", name, ok, p)
				}
			}
		})
	})
}

func TestGrantDoesNotFollowALinkPlantedAfterPlanning(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	plan := landlock.Plan{ABI: threadABI(t), Write: []string{f.Workspace + "/granted", f.Temp}}
	f.Symlink(f.Outside, f.Workspace+"/granted")
	var got []bool
	if err := confined(plan, func() {
		got = []bool{opens(f.Temp+"/new", unix.O_CREAT|unix.O_WRONLY), opens(f.Outside+"/new", unix.O_CREAT|unix.O_WRONLY)}
	}); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(f.Outside + "/new"); err == nil || !slices.Equal(got, []bool{true, false}) {
		t.Errorf("made a file in the granted directory and behind the link: %v, want only the first", got)
	}
}
