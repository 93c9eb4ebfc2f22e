package transform

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/helper"
)

// Launcher says how the helper starts. The zero value has none.
type Launcher struct {
	path    string
	busybox bool
}

// Busybox makes this program its own helper. Call it first thing in main: when
// the program has been started as the helper, it runs the command and exits.
func Busybox() Launcher {
	if helper.Called(os.Args[1:]) {
		os.Exit(helper.Main(os.Args[1:], os.Environ()))
	}
	self, _ := os.Executable() // without it, Transform reports a missing executable
	return Launcher{self, true}
}

// External uses a separate sbx binary, given as a path or a name on PATH.
func External(path string) Launcher { return Launcher{path: path} }

func (l Launcher) command(args []string) (string, []string, error) {
	if l.busybox {
		return l.path, slices.Concat([]string{helper.Subcommand}, args), nil
	}
	path, err := exec.LookPath(l.path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w: %w: install sbx, or give its full path", ErrMissingExecutable, err)
	}
	return path, args, nil
}
