//go:build amd64 || arm64

package helper

import (
	"errors"

	"github.com/sbx/sbx/helper/internal/spawn"
)

type command = spawn.Command

// startBare starts a command with no sandbox.
func startBare(c command) (int, error) {
	pid, _, err := spawn.Start(c)
	return pid, err
}

// cannotExecute reports whether a start failed for the program's own fault.
func cannotExecute(err error) bool {
	failed, ok := errors.AsType[*spawn.Error](err)
	return ok && failed.Stage == spawn.Executing
}

// interpret has nothing to do: here every status is the command's own.
func (*sandbox) interpret(o Outcome) Outcome { return o }
