// Command sbx-serve is the MCP server that sbx serve executes.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/sbx/sbx/cmd/internal/handover"
	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

// maxFile is what read_file returns at most: more would not fit a model's context.
const maxFile = 1 << 20

func main() {
	if err := serve(); err != nil {
		protocol.Say(os.Stderr, err.Error())
		os.Exit(protocol.ExitRefused)
	}
}

func serve() error {
	settings, env, err := handover.Read(os.Environ())
	if err != nil {
		return err
	}
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer cancel()
	t := &tools{settings: settings}
	t.calls.approvals = &approval.Manager{Timeout: settings.Policy.AskTimeout, Notify: t.calls.notify}
	if settings.Policy.Ask || len(settings.Policy.AskCommands) > 0 {
		withdraw, err := t.calls.approvals.Publish(approval.SocketDir(hostenv.Env(env).ApprovalDir()))
		if err != nil {
			return fmt.Errorf("offer questions to sbx pending: %w", err)
		}
		defer withdraw()
	}
	t.session, err = session.New(ctx, session.Options{
		Launcher: transform.External(settings.Sbx), Policy: settings.Policy, Workspace: settings.Workspace, Env: env,
		MaxOutput: settings.MaxOutput, MaxFile: maxFile, Approvals: t.calls.approvals,
	})
	if err != nil {
		return err
	}
	// The server waits for its calls before it returns.
	context.AfterFunc(ctx, func() { _ = t.session.Stop() })
	if err = t.server().Run(ctx, newTransport(os.Stdin, os.Stdout)); ctx.Err() != nil || errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, t.session.Stop())
}
