package helper

import (
	"fmt"
	"os"
	"syscall"

	"github.com/sbx/sbx/helper/protocol"
)

// standBy waits for a request, and runs it in place of the job's own command.
func standBy(channel *os.File, j Job, scratch string) protocol.Outcome {
	// The host sees the streams end without waiting for this process to.
	defer os.Stdout.Close()
	defer os.Stderr.Close()
	warmUp(channel, j, scratch)
	request, err := protocol.Receive(channel)
	if err != nil {
		return protocol.Refused(fmt.Errorf("read the request: %w", err))
	}
	go func() {
		_, _ = channel.Read(make([]byte, 1))
		// The host has given up on the command, or is dead.
		if self, err := os.FindProcess(os.Getpid()); err == nil {
			_ = self.Signal(syscall.SIGTERM)
		}
	}()
	in, err := protocol.Parse(request.Args)
	if err != nil {
		return protocol.Refused(err)
	}
	j.Policy, j.Workspace, j.Argv, j.Env, j.shared = in.Policy, in.Workspace, in.Argv, request.Env, request.Shared
	j.standsBy = true
	if request.Prepare {
		return prepareShared(j)
	}
	if err := syscall.Chdir(request.Dir); err != nil {
		return protocol.Refused(fmt.Errorf("enter %q: %w: name a folder that exists", request.Dir, err))
	}
	return Run(j)
}
