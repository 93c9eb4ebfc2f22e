package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/policy/hostenv"
)

func (in *invocation) approvalDir() (approval.SocketDir, error) {
	// This is for the message. What stops a command is that it cannot reach the directory.
	if os.Getenv("SBX_SANDBOX") != "" {
		return "", errors.New("questions cannot be seen or answered from inside a sandbox: use your own terminal")
	}
	return approval.SocketDir(hostenv.Env(os.Environ()).ApprovalDir()), in.noCommand()
}

type pendingCommand struct{}

func (*pendingCommand) Run(in *invocation) error {
	d, err := in.approvalDir()
	if err != nil {
		return err
	}
	open, err := d.Pending()
	for _, r := range open {
		if _, err := fmt.Println(r.ID, r); err != nil {
			return err
		}
	}
	return err
}

type denyCommand struct {
	ID string `arg:"" help:"The first word of a line of sbx pending."`
}

func (c *denyCommand) Run(in *invocation) error { return c.answer(in, "denied", approval.Answer{}) }

func (c *denyCommand) answer(in *invocation, done string, a approval.Answer) error {
	d, err := in.approvalDir()
	if err != nil {
		return err
	}
	a.By = "uid " + strconv.Itoa(os.Getuid())
	r, err := d.Resolve(c.ID, a)
	if err != nil {
		return err
	}
	if a.Approved && !a.ForRun {
		r.Scope = ""
	}
	_, err = fmt.Println(done, r)
	return err
}

type approveCommand struct {
	denyCommand
	Once bool `help:"Allow this act alone, not what the question opens for the rest of the run."`
}

func (c *approveCommand) Run(in *invocation) error {
	return c.answer(in, "approved", approval.Answer{Approved: true, ForRun: !c.Once})
}
