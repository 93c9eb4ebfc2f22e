//go:build amd64 || arm64

package supervise

import (
	"errors"

	"github.com/sbx/sbx/helper/internal/spawn"
)

type Command = spawn.Command

// StartBare starts a command with no sandbox.
func StartBare(c Command) (int, error) {
	pid, _, err := spawn.Start(c)
	return pid, err
}

// cannotExecute reports whether a start failed for the program's own fault.
func cannotExecute(err error) bool {
	failed, ok := errors.AsType[*spawn.Error](err)
	return ok && failed.Stage == spawn.Executing
}
