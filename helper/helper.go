// Package helper applies a policy, starts the command under it, and supervises
// it until no process of it is left.
//
// The helper is a whole process: it takes over signals, children, the umask and
// the working folder. Programs reach it through package transform, and run it
// once, as the last thing that they do.
package helper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"slices"

	"github.com/sbx/sbx/helper/internal/audit"
	"github.com/sbx/sbx/helper/internal/report"
	"github.com/sbx/sbx/policy"
)

// BusyboxEntry is in the environment of a program that has started itself as
// the helper. The command does not get it.
const BusyboxEntry = BusyboxVariable + "=1"

// BusyboxVariable is the name in BusyboxEntry.
const BusyboxVariable = "SBX_BUSYBOX"

// job is one command to run.
type job struct {
	policy    policy.Policy
	workspace string
	argv, env []string
	outcomeFD string
	// dir is where the command starts. The broker moves the helper away from it.
	dir string
	// learning has every denial explained.
	learning bool
	askFD    string
	// people is nil unless the policy asks questions.
	people *people
	// log is nil unless the run is audited.
	log     *audit.Log
	logPath string
	// standing is set in a Standby, to its Crew's scratch folder or "-".
	standing string
	ahead    ahead
	shared
}

// Main runs the helper's command line, without the program's name, and returns
// the exit status. It prints nothing if the command succeeds.
func Main(args, env []string) int {
	j, err := parseArgs(args)
	var channel *os.File
	if j.outcomeFD != "" {
		var failed error
		channel, failed = openChannel(j.outcomeFD)
		err = cmp.Or(failed, err)
	}
	var outcome Outcome
	if err == nil && channel != nil && j.standing != "" {
		outcome = j.standBy(channel, env)
	} else {
		outcome = j.enter(env, err)
	}
	if channel == nil || json.NewEncoder(channel).Encode(outcome) != nil {
		outcome.Print(os.Stderr)
	}
	return outcome.ExitCode
}

// Enter is Main for a caller that holds the policy and wants the outcome: it
// prints nothing. The calling process becomes the helper, so it can do so once.
func Enter(p policy.Policy, workspace string, argv, env []string) Outcome {
	workspace, err := Absolute(workspace)
	j := job{policy: p.WithoutValues(), workspace: workspace, argv: argv}
	return j.enter(env, err)
}

// enter runs the job, unless reading it has failed with err.
func (j *job) enter(env []string, err error) Outcome {
	if err != nil {
		return refused(err)
	}
	// Whoever can start a setuid host could otherwise run anything as its owner.
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return refused(errors.New("sbx must not run setuid or setgid: remove those bits from its binary"))
	}
	j.dir, _ = Absolute(".") // only hints use it
	j.env = withoutBusybox(env)
	return j.logged(func() Outcome {
		if err := j.mayRun(j.argv[0]); err != nil {
			return refused(err)
		}
		return j.asking(func() Outcome { return j.withServices(j.run) })
	})
}

// withoutBusybox is never nil, which os/exec would take for this process's environment.
func withoutBusybox(env []string) []string {
	return slices.DeleteFunc(append([]string{}, env...), func(entry string) bool { return entry == BusyboxEntry })
}

// mayRun applies deny_command to the command, under one of its program's names.
func (j *job) mayRun(program string) error {
	q := j.execution(program)
	pattern, denied := policy.MatchCommand(j.policy.DenyCommands, q.Command)
	way := "remove that from the config to allow it"
	// Only the broker sees what the command goes on to start.
	if !denied && (runtime.GOOS != "linux" || !j.policy.Confines()) {
		pattern, denied = policy.MatchCommandLine(j.policy.DenyCommands, j.argv)
		way = "leave that command out of the arguments, even where it is only quoted"
	}
	if !denied {
		return nil
	}
	d := policy.Decision{Why: "deny_command has " + pattern}
	return cmp.Or(j.log.Denied(q, d), fmt.Errorf("denied run %s: %s: %s", j.argv[0], d.Why, way))
}

// execution is the act of starting the command, under one of its program's names.
func (j *job) execution(program string) policy.Request {
	return policy.Request{Op: policy.Execute, Command: policy.CommandText(program, j.argv[1:])}
}

// tempFolders are where a scratch folder may go: in the workspace only as a last resort.
func (j *job) tempFolders() []string {
	temps := []string{"/tmp", "/var/tmp", "/dev/shm"}
	if dir := policy.Getenv(j.env, "TMPDIR"); path.IsAbs(dir) {
		temps = slices.Insert(temps, 0, path.Clean(dir))
	}
	outside := slices.DeleteFunc(slices.Clone(temps), func(dir string) bool { return policy.Within(dir, j.workspace) })
	return append(outside, temps...)
}

// Say prints one line in sbx's voice. Whatever it quotes stays text.
func Say(w io.Writer, line string) {
	_, _ = fmt.Fprintln(w, "sbx:", report.Printable(line)) // there is nowhere else to report to
}
