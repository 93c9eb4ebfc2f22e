//go:build darwin || (linux && (amd64 || arm64))

package cache

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strconv"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/toolconfig"
)

// WriteSettings puts the copies of tools' settings in place, unless they are there. Unlike a
// seed it must not fail: a tool without its settings may run what the user has turned off.
func WriteSettings(r *policy.Resolved, s *toolconfig.Settings) error {
	if s.Dir == "" {
		return nil
	}
	top := r.Scratch // commands that share it may have left links there
	if r.PersistentCache != "" {
		top = path.Dir(path.Dir(s.Dir))
		if r.Cache == "" { // the copies are listed and freed with the cache
			_ = os.MkdirAll(r.PersistentCache, 0o700)
			hold(r.PersistentCache, r.Workspace)
		}
	}
	if realpath.Lstat(s.Dir).IsDir() {
		return nil
	}
	if err := writeCopies(top, s.Dir[len(top)+1:], s.Copies); err != nil {
		return fmt.Errorf("copy your tools' settings to %q: %w: free some space, or point XDG_CACHE_HOME at a writable directory", s.Dir, err)
	}
	return nil
}

// writeCopies shows all of dir at once, since other runs take it for complete.
func writeCopies(top, dir string, copies []toolconfig.Copy) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	temp := dir + ".new-" + strconv.FormatUint(rand.Uint64(), 36)
	defer root.RemoveAll(temp) //nolint:errcheck // sbx clean frees what is left
	for _, c := range copies {
		name := temp + "/" + c.Name
		if err = root.MkdirAll(path.Dir(name), 0o700); err == nil && c.Link != "" {
			err = root.Symlink(c.Link, name)
		} else if err == nil {
			err = root.WriteFile(name, []byte(c.Text), 0o600)
		}
		if err != nil {
			return err
		}
	}
	if err := root.Rename(temp, dir); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

// hold marks a cache as in use, and labels it.
func hold(cache, workspace string) {
	scratch.Hold(cache)
	if _, err := os.Readlink(cache + labelSuffix); err != nil {
		_ = os.Symlink(workspace, cache+labelSuffix)
	}
}
