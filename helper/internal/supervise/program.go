// Package supervise starts a command, stands between it and whoever started sbx,
// and returns when no process of it is left. It keeps the timeout and the limits.
package supervise

import (
	"cmp"
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// FindProgram searches the command's PATH, not the helper's, as a shell would.
func FindProgram(name string, env hostenv.Env) (string, error) {
	if filepath.Base(name) != name {
		return exec.LookPath(name)
	}
	dirs, ok := env.Lookup("PATH")
	if !ok {
		dirs = defaultPath
	}
	missing := exec.ErrNotFound
	for _, dir := range filepath.SplitList(dirs) {
		candidate := cmp.Or(dir, ".") + string(filepath.Separator) + name
		path, err := exec.LookPath(candidate)
		if err == nil {
			return path, nil
		}
		// A directory that cannot be searched is no sign of the program.
		if errors.Is(err, fs.ErrPermission) && realpath.Exists(candidate) {
			missing = syscall.EACCES
		}
	}
	return "", missing
}
