//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"path"

	"github.com/sbx/sbx/helper/internal/scratch"
)

// NewSessionScratch is newScratch in /var/tmp, which no policy grants by
// default, so that other sandboxes cannot write the folder. Its path is also
// short enough for a socket's.
func NewSessionScratch(workspace string, env []string) (string, error) {
	const apart = "/var/tmp"
	if !usableFolder(apart) {
		return newScratch(workspace, env)
	}
	dir, err := newScratch(workspace, []string{"TMPDIR=" + apart})
	if err == nil {
		scratch.Sweep(path.Dir(dir), scratchSweepBudget)
	}
	return dir, err
}
