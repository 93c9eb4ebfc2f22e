package helper

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"syscall"

	"github.com/sbx/sbx/helper/internal/audit"
	"github.com/sbx/sbx/policy"
)

// logged calls run between the first and the last line of the run's audit log,
// if it has one. A run that sbx goes on to refuse is logged too.
func (j *job) logged(run func() Outcome) Outcome {
	if j.policy.Audit == "" {
		return run()
	}
	var err error
	if j.logPath, err = policy.AuditPath(j.policy, policy.Host{Workspace: j.workspace, Env: j.env}); err != nil {
		return refused(err)
	}
	if j.log, err = audit.Open(j.logPath, j.policy.Secrets(slices.Concat(j.env, j.set, os.Environ()))); err != nil {
		return refused(err)
	}
	complete := j.policy.Confines() && runtime.GOOS == "linux"
	err = j.log.Start(audit.Run{
		Policy: j.policy, Workspace: j.workspace, Dir: currentFolder(), Argv: j.argv, PID: os.Getpid(), UID: os.Getuid(), Complete: complete,
	})
	if err != nil {
		return refused(err)
	}
	// Otherwise the kernel would deny a read of a hidden file without a word.
	j.policy.ReportReads = j.policy.ReportReads || complete
	o := run()
	limit, failure := o.Limit, ""
	if o.TimedOut {
		limit = "timeout"
	}
	if o.Err != nil {
		failure = o.Err.Error()
	}
	if err := j.log.Exit(o.ExitCode, limit, failure); err != nil && !errors.Is(o.Err, err) {
		unlogged := refused(err)
		o.ExitCode, o.Err = unlogged.ExitCode, unlogged.Err
	}
	return o
}

// currentFolder is "" if it has been removed.
func currentFolder() string {
	dir, _ := syscall.Getwd()
	return dir
}

// admit judges and records the first program, as the broker does the others.
func (j *job) admit(path string) error {
	if j.log == nil && len(j.policy.DenyCommands) == 0 {
		return nil
	}
	if real, err := realPath(path); err == nil {
		path = real
	}
	if err := j.mayRun(path); err != nil {
		return err
	}
	return j.log.Exec(0, path, j.argv, currentFolder())
}
