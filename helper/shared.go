//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
)

// newScratch makes a folder for the commands of a Crew. The caller removes it
// with RemoveScratch; if it is killed first, a later run does.
func newScratch(workspace string, env []string) (dir string, err error) {
	for _, temp := range (&job{workspace: workspace, env: env}).tempFolders() {
		if temp, err = realPath(temp); err != nil {
			continue
		}
		dir = scratch.Name(temp)
		if err = os.Mkdir(dir, 0o700); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("make a scratch folder: %w: point TMPDIR at a writable folder", err)
}

// withServices calls run while the policy's services are up. Each has a helper
// of its own, which has to be there before this one follows its children.
func (j *job) withServices(run func() Outcome) Outcome {
	if len(j.policy.Services) == 0 {
		return run()
	}
	self, err := os.Executable()
	if err != nil {
		return refused(fmt.Errorf("find sbx's own binary: %w: sbx needs /proc mounted", err))
	}
	if j.policy.Confines() {
		if j.scratch, err = NewSessionScratch(j.workspace, j.env); err != nil {
			return refused(err)
		}
		defer scratch.Remove(j.scratch) //nolint:errcheck // a later run sweeps up what is left
	}
	if o := j.prepare(); o.Err != nil {
		return o
	}
	crew := Crew{Program: self, Env: j.env, Policy: j.policy, Workspace: j.workspace, Scratch: j.scratch}
	if j.people != nil {
		crew.Approvals = j.people.Manager
	}
	services, err := crew.StartServices(context.Background(), "")
	if err != nil {
		return refused(err)
	}
	defer services.Stop()
	j.services = services.helpers()
	o := run()
	if o.ExitCode != 0 {
		o.Notice = services.Ended()
	}
	return o
}

// prepare is Crew.Prepare, in the helper.
func (j *job) prepare() Outcome {
	if !j.policy.Confines() {
		return Outcome{}
	}
	r, err := j.bindShared()
	if err == nil {
		err = checkServices(r)
	}
	if err != nil {
		return refused(err)
	}
	furnish(r, j.tempFolders()[0])
	return Outcome{}
}

// resolveShared is resolve for a job with a shared scratch folder. As there,
// the result's Scratch is the caller's to remove.
func (j *job) resolveShared() (*policy.Resolved, error) {
	r, err := j.bindShared()
	if err != nil {
		return nil, err
	}
	// A cache in the scratch folder has been furnished, and may be a link by now.
	if r.Cache != "" {
		furnish(r, j.tempFolders()[0])
	}
	if r.Decide(policy.Request{Op: policy.Write, Path: j.scratch + "/file"}).Allowed {
		j.set = slices.Insert(j.set, 0, "TMPDIR="+j.scratch)
	}
	if r.Scratch = ""; len(j.policy.Credentials) > 0 { // each run has certificates of its own
		r.Scratch, err = newScratch(j.workspace, j.env)
	}
	return r, err
}

func (j *job) bindShared() (*policy.Resolved, error) {
	// Commands can remove the folder, and put something else in its place.
	var r *policy.Resolved
	if os.Mkdir(j.scratch, 0o700) != nil { // what was made ahead does not grant a new one
		r = j.ahead.resolved(j)
	}
	if r == nil {
		var err error
		if r, err = j.bind(j.scratch); err != nil {
			return nil, err
		}
	}
	var st syscall.Stat_t
	if syscall.Lstat(j.scratch, &st) != nil || st.Mode&syscall.S_IFMT != syscall.S_IFDIR || int(st.Uid) != os.Geteuid() ||
		r.Scratch != "" && r.Scratch != j.scratch {
		return nil, fmt.Errorf("the scratch folder %q has been replaced: remove it, or start a new session", j.scratch)
	}
	scratch.Hold(j.scratch)
	return r, nil
}

// rehearse goes through the start of a command, unless the order is there
// already. Even what it throws away has faulted in code and heap.
func (j *job) rehearse(channel *os.File) {
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(channel.Fd()), Events: unix.POLLIN}}, 0); ready != 0 {
		return
	}
	text, _ := json.Marshal(Order{Args: j.argv}.wire(""))
	_ = json.Unmarshal(text, new(wireOrder))
	_, _ = json.Marshal(Outcome{})
	if !j.policy.Confines() {
		return
	}
	if r, err := j.bind(j.scratch); err == nil {
		j.ahead.make(j, r)
	}
}
