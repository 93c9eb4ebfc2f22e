//go:build unix

// The scripts in testdata/script drive the built sbx on the real kernel. Their
// language is testscript's: https://pkg.go.dev/github.com/rogpeppe/go-internal/testscript
//
// Each script runs in a process of its own, once for each of sbxtest.Users, so
// that all of it, mkdir and cp too, has that user's identity. To run one:
//
//	go test ./cmd/sbx -run 'TestScripts/user/NAME$'
//
// A script starts in its workspace, which holds an empty git repository and the
// script's files. It must run on macOS, or say "[!linux] skip".
//
// Variables:
//
//	$WORK      the workspace
//	$HOME      a fake home with .ssh/id_test, which holds CANARY
//	$O         a directory that no default policy can write, with the file f, which holds "outside"
//	$T         an empty directory under /tmp; the three above lie outside /tmp
//	$ID        a name that no other script has, for places such as /dev/shm
//	$RUSTUP    the real RUSTUP_HOME, which the fake home would lose
//	$TESTDATA  a copy of testdata that the user can read
//	$PATH      starts with sbx and the programs below; TMPDIR is not set
//
// Conditions, beside testscript's own:
//
//	[root]     the script runs as root
//	[mountns]  it can make a mount namespace
//	[cgroup]   it can make cgroups in /sys/fs/cgroup/sbx-tests, as in the machines of "just kernels"
//	[abi:N]    sbx uses Landlock ABI N or later
//	[nested]   the tests themselves run under sbx
//	[atime]    listing a directory sets its access time
//	[ci]       every tool must be there: see sbxtest.InCI
//
// In CI, a script fails if a program that it names in an [exec:PROG] condition is
// missing. Add a new one to .ci/tools.
//
// Commands, beside testscript's own:
//
//	status N PROG ARG...           exec, and expect exactly the status N
//	refused REGEXP PROG ARG...     expect 125, one matching "sbx:" line, no other output, no file "ran"
//	start [-pty] NAME PROG ARG...  start a job, with the script's first environment; its id is $NAME
//	signal NAME SIGNAL             send a job TERM, INT, KILL...
//	send NAME TEXT                 type at a job's terminal; TEXT takes Go's escapes, such as \n and \x03
//	expect NAME REGEXP             wait for output of a job, after the last match
//	finish NAME N                  wait for a job's status, 128+N if a signal ended it; its output is stdout
//	await FILE                     wait until the file exists and is not empty
//	gone [-soon] FILE              the process whose id the file holds has ended, or does shortly
//
// Programs, which are this test binary under another name (Linux only):
//
//	under HOST PROG ARG...         run on an imitated host: see hosts
//	probe ACT ARG...               make a call that no common tool makes: see probes
//
// Another file can add to commands and programs in its init.

package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/sbx/sbx/helper/sbxtest"
)

// scriptVariable tells the test binary which script it was started for.
const scriptVariable = "SBX_TEST_SCRIPT"

var scriptDir = flag.String("scripts", "script", "the directory under testdata whose scripts are run")

// programs are what this binary does when it is started under their name. An
// error is printed, and makes the status 1.
var programs = map[string]func(args []string) error{}

func TestMain(m *testing.M) {
	name := filepath.Base(os.Args[0])
	program, ok := programs[name]
	if !ok {
		os.Exit(sbxtest.Main(m))
	}
	if err := program(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func TestScripts(t *testing.T) {
	if script := os.Getenv(scriptVariable); script != "" {
		runScript(t, script)
		return
	}
	self, bin := sbxtest.Self(t), filepath.Dir(sbxtest.Binary(t))
	for name := range programs {
		if err := os.Symlink(self, filepath.Join(bin, name)); !os.IsExist(err) {
			check(t, err)
		}
	}
	// The checkout may lie where only its owner can read.
	testdata := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart).Outside
	check(t, os.CopyFS(testdata, os.DirFS("../../testdata")))
	check(t, exec.Command("chmod", "-R", "a+rX", filepath.Dir(testdata)).Run())
	scripts, _ := filepath.Glob(testdata + "/" + *scriptDir + "/*.txtar")
	if len(scripts) == 0 {
		t.Fatal("no scripts in testdata/" + *scriptDir)
	}
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) {
		for _, script := range scripts {
			t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
				t.Parallel()
				f := sbxtest.New(t, user, sbxtest.Apart)
				cmd := f.Command(self, "-test.run=^TestScripts$", "-test.v", fmt.Sprint("-test.short=", testing.Short()))
				cmd.Env = append(cmd.Env, scriptVariable+"="+script, "PATH="+bin+":"+os.Getenv("PATH"),
					"WORK="+f.Workspace, "O="+f.Outside, "T="+f.Temp, "ID="+filepath.Base(filepath.Dir(f.Temp)), "TESTDATA="+testdata)
				cmd.Env = append(cmd.Env, fmt.Sprint(sbxtest.ABIVariable, "=", sbxtest.ABI()), "SBX_SANDBOX="+os.Getenv("SBX_SANDBOX"),
					"CI="+os.Getenv("CI"), "RUSTUP="+cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"))
				// A script must not reach the terminal of whoever runs the tests.
				cmd.SysProcAttr.Setsid = true
				out, err := cmd.CombinedOutput()
				switch {
				case err != nil:
					t.Fatalf("%v\n%s", err, out)
				case strings.Contains(string(out), "--- SKIP: TestScripts/"):
					t.Skipf("%s", out)
				}
				t.Logf("%s", out)
			})
		}
	})
}

// runScript runs in the script's own process.
func runScript(t *testing.T, script string) {
	if sbxtest.InCI() {
		needTools(t, script)
	}
	workspace := os.Getenv("WORK")
	testscript.Run(t, testscript.Params{
		Files: []string{script}, WorkdirRoot: filepath.Dir(workspace), Cmds: commands, Condition: condition,
		RequireUniqueNames: true, Deadline: time.Now().Add(5 * time.Minute),
		Setup: func(env *testscript.Env) error {
			env.Cd = workspace
			env.Vars = []string{"$=$", "GIT_CONFIG_NOSYSTEM=1",
				"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@a.test", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@a.test"}
			for _, name := range []string{"WORK", "HOME", "O", "T", "ID", "RUSTUP", "TESTDATA", "PATH"} {
				env.Setenv(name, os.Getenv(name))
			}
			if options := os.Getenv("GORACE"); options != "" {
				env.Setenv("GORACE", options)
			}
			env.Values[jobsKey{}] = &jobs{env: env.Vars, named: map[string]*job{}}
			return cmp.Or(os.Remove(env.WorkDir+"/.tmp"), os.CopyFS(workspace, os.DirFS(env.WorkDir)))
		},
	})
}

// needTools checks the programs that a script would otherwise do without. testscript
// answers [exec:PROG] itself, so they are found in the script's text.
func needTools(t *testing.T, script string) {
	archive, err := txtar.ParseFile(script)
	check(t, err)
	for _, match := range regexp.MustCompile(`\[!?exec:([^]]+)\]`).FindAllSubmatch(archive.Comment, -1) {
		// A script asks about sbx's own programs to learn whether the user has installed them.
		if tool := string(match[1]); !strings.HasPrefix(tool, "sbx") {
			sbxtest.Need(t, tool)
		}
	}
}

func condition(name string) (bool, error) {
	if least, ok := strings.CutPrefix(name, "abi:"); ok {
		n, err := strconv.Atoi(least)
		return sbxtest.ABI() >= n, err
	}
	switch name {
	case "root":
		return os.Getuid() == 0, nil
	case "ci":
		return sbxtest.InCI(), nil
	case "nested":
		return sbxtest.Nested(), nil
	case "mountns":
		return exec.Command("unshare", "--mount", "true").Run() == nil, nil
	case "cgroup":
		return exec.Command("test", "-w", "/sys/fs/cgroup/sbx-tests/cgroup.procs").Run() == nil, nil
	case "atime":
		return exec.Command("sh", "-c", `touch -a -d @0 "$O" && ls "$O" && [ "$(stat -c %X "$O")" != 0 ]`).Run() == nil, nil
	}
	return false, fmt.Errorf("unknown condition %q", name)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
