package helper

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"
)

// flagStandBy makes the helper a Standby: its command comes on the outcome's channel.
const flagStandBy = "--stand-by"

// shared is what a job has in common with others of its Crew.
type shared struct {
	// scratch outlives the job.
	scratch string
	// services are the identities of the helpers that run them.
	services []string
	// set is the Set of an Order.
	set []string
}

// standBy waits for an order and runs it in place of the job's own command.
func (j *job) standBy(channel *os.File, env []string) Outcome {
	// The host sees the streams end without waiting for this process to.
	defer closeAll([]*os.File{os.Stdout, os.Stderr})
	defer j.ahead.abandon()
	j.env, j.scratch = withoutBusybox(env), j.standing
	j.rehearse(channel)
	var o wireOrder
	order := bufio.NewReader(channel)
	if _, err := order.Peek(1); err == nil {
		j.ahead.lookAgain()
	}
	if err := json.NewDecoder(order).Decode(&o); err != nil {
		return refused(fmt.Errorf("read the order: %w", err))
	}
	go func() {
		_, _ = io.CopyN(io.Discard, channel, 2) // at most the order's newline is left
		// The host has given up on the command, or is dead.
		if self, err := os.FindProcess(os.Getpid()); err == nil {
			_ = self.Signal(syscall.SIGTERM)
		}
	}()
	ordered, err := parseArgs(o.Args.unpack())
	j.policy, j.workspace, j.argv, j.env = ordered.policy, ordered.workspace, ordered.argv, o.Env.unpack()
	j.shared = shared{string(o.Scratch), o.Services, o.Set.unpack()}
	if err == nil && o.Prepare {
		return j.prepare()
	}
	if failed := syscall.Chdir(string(o.Dir)); err == nil && failed != nil {
		err = fmt.Errorf("enter %q: %w: name a folder that exists", o.Dir, failed)
	}
	return j.enter(j.env, err)
}
