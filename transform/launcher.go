package transform

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/helper"
	"github.com/sbx/sbx/helper/protocol"
)

// Launcher says how the helper starts. The zero value has none.
type Launcher struct {
	path    string
	busybox bool
	// lost says why this program does not know its own path.
	lost error
}

// A program that a Busybox launcher has started must never reach its own main,
// where it might call Busybox late or not at all, and so do its work twice,
// start itself without end, or pass for a command that ran.
func init() {
	if len(os.Args) > 1 && os.Args[1] == protocol.Subcommand && os.Getenv(protocol.BusyboxVariable) != "" {
		Busybox()
	}
}

// Busybox makes this program its own helper. Call it first thing in main: when
// the program has been started as the helper, it runs the command and exits.
func Busybox() Launcher {
	if len(os.Args) > 1 && protocol.Called(os.Args[1:]) {
		os.Exit(helper.Main(os.Args[1:], os.Environ()))
	}
	self, err := os.Executable()
	return Launcher{self, true, err}
}

// External uses a separate sbx binary, given as a path or a name on PATH.
func External(path string) Launcher { return Launcher{path: path} }

// launch makes spec start the helper with args.
func (l Launcher) launch(spec CommandSpec, args []string) (CommandSpec, error) {
	if l.busybox {
		spec.Program, spec.Args = l.path, slices.Concat([]string{protocol.Subcommand}, args)
		spec.Env = append(spec.Env, protocol.BusyboxEntry)
		return spec, nil
	}
	path, err := exec.LookPath(l.path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return spec, fmt.Errorf("%w: %w: install sbx, or give its full path", ErrMissingExecutable, err)
	}
	spec.Program, spec.Args = path, args
	return spec, nil
}
