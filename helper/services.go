//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"bytes"
	"context"
	"encoding/json"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/setup"
	"github.com/sbx/sbx/helper/pool"
	"github.com/sbx/sbx/helper/protocol"
)

// executeWithServices is execute while the policy's services are up. Each has a
// helper of its own, which has to be there before this one follows its children.
func executeWithServices(j Job, to observers) protocol.Outcome {
	self, err := setup.Self()
	if err != nil {
		return protocol.Refused(err)
	}
	helpers := pool.Pool{Program: self, Env: j.Env, Policy: j.Policy, Workspace: j.Workspace}
	if to.approvers != nil {
		helpers.Approvals = to.approvers.Manager
	}
	if j.Policy.Confines() {
		if err := helpers.MakeScratch(); err != nil {
			return protocol.Refused(err)
		}
		defer helpers.RemoveScratch() //nolint:errcheck // a later run sweeps up what is left
	}
	j.shared.Scratch = helpers.Scratch
	if o := prepareShared(j); o.Err != nil {
		return o
	}
	services, err := helpers.StartServices(context.Background(), "")
	if err != nil {
		return protocol.Refused(err)
	}
	defer services.Stop()
	j.shared.Services = services.Identities()
	o := execute(j, to)
	if o.ExitCode != 0 {
		o.Notice = services.Ended()
	}
	return o
}

// prepareShared is Pool.Prepare, in the helper.
func prepareShared(j Job) protocol.Outcome {
	if !j.Policy.Confines() {
		return protocol.Outcome{}
	}
	r, err := j.context().FillShared(j.Policy, j.shared.Scratch)
	if err == nil {
		err = checkServices(r)
	}
	if err != nil {
		return protocol.Refused(err)
	}
	return protocol.Outcome{}
}

// warmUp goes through the start of a command, unless the request is there
// already. It keeps nothing, but the code and the heap have been faulted in.
func warmUp(channel *os.File, j Job, scratch string) {
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(channel.Fd()), Events: unix.POLLIN}}, 0); ready != 0 {
		return
	}
	var text bytes.Buffer
	_ = protocol.Request{Args: j.Argv}.Send(&text)
	_, _ = protocol.Receive(&text)
	_, _ = json.Marshal(protocol.Outcome{})
	if j.Policy.Confines() {
		_, _ = j.context().Resolve(j.Policy, scratch)
	}
}
