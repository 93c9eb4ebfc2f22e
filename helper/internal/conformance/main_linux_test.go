package conformance

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

var extraFlags = flag.String("sbx.flags", "", "further `flags` for sbx run")

// The test binary is also the program under the sandbox. Its first argument
// then names one of these roles.
const (
	roleAgent    = "agent"
	roleScenario = "scenario"
	roleLimited  = "limited" // drop capabilities, then take the role that follows
)

// The agent tells the main thread from the others.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	if len(os.Args) > 1 {
		switch os.Args[1] {
		case roleAgent:
			blockPreemption()
			serve()
			return
		case roleScenario:
			blockPreemption()
			play(os.Args[2], os.Args[3:])
			return
		case roleLimited:
			execLimited(os.Args[2:])
		}
	}
	for name, value := range map[string]string{"seed": "1", "checks": "8", "steps": "150", "shrinktime": "10s", "nofailfile": "true"} {
		if os.Getenv("RAPID_"+strings.ToUpper(name)) == "" {
			must(flag.Set("rapid."+name, value))
		}
	}
	os.Exit(sbxtest.Main(m))
}

// blockPreemption keeps Go's own signals from the calling thread. Before Linux 5.19
// any signal can have a call done twice, so only the tests of that may send one.
func blockPreemption() { mask(unix.SIG_BLOCK, unix.SIGURG) }

// mask blocks or unblocks a signal for the calling thread.
func mask(how int, sig unix.Signal) (old unix.Sigset_t) {
	var set unix.Sigset_t
	set.Val[0] = 1 << (sig - 1)
	must(unix.PthreadSigmask(how, &set, &old))
	return old
}

// execLimited leaves root the capabilities that it keeps in the sandbox.
func execLimited(args []string) {
	// Under an outer sbx it has only those, and may not change the bounding set.
	if os.Getuid() == 0 && unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_BOOT, 0, 0, 0) == nil {
		kept := []int{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER}
		for c := range 64 {
			if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(c), 0, 0, 0); held == 1 && !slices.Contains(kept, c) {
				must(unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(c), 0, 0, 0))
			}
		}
	}
	must(unix.Exec(os.Args[0], append(os.Args[:1:1], args...), os.Environ()))
}

func must(err error) {
	if err != nil {
		panic(fmt.Sprint("conformance: ", err))
	}
}

func value[T any](v T, err error) T {
	must(err)
	return v
}

// mode is one way to set the sandbox up. Each divides the work differently
// between the kernel and the broker.
type mode struct {
	name     string
	layout   sbxtest.Layout
	hidesEnv bool
}

var modes = []mode{
	{name: "default"},
	{name: "workspace-in-tmp", layout: sbxtest.WorkspaceInTemp},
	{name: "home-in-tmp", layout: sbxtest.HomeInTemp},
	{name: "deny-read", hidesEnv: true},
}

// setting is a mode and a user.
type setting struct {
	mode
	user sbxtest.User
}

func eachSetting(t *testing.T, body func(*testing.T, setting)) {
	t.Helper()
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) { body(t, setting{m, user}) })
		})
	}
}

// confined prepares this binary to take a role in the sandbox.
func (m mode) confined(t *testing.T, f *sbxtest.Fixture, role ...string) *exec.Cmd {
	t.Helper()
	args := append([]string{"run", "--quiet", "--write", "/tmp", "--read", "~"}, strings.Fields(*extraFlags)...)
	if m.hidesEnv {
		args = append(args, "--deny-read", "**/.env")
	}
	return f.Sbx(slices.Concat(args, []string{"--", sbxtest.Self(t)}, role)...)
}

// unconfined prepares this binary to take a role with the sandbox's identity.
func unconfined(t *testing.T, f *sbxtest.Fixture, role ...string) *exec.Cmd {
	t.Helper()
	return f.Command(sbxtest.Self(t), append([]string{roleLimited}, role...)...)
}
