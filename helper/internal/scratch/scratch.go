// Package scratch makes and removes the directories that end with a run.
package scratch

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// A name is the prefix, the id of the process that made it, a dash and random digits.
const (
	prefix = "sbx-scratch-"
	digits = 16
)

// Name returns a new name in dir. The directory is made with Make, which fails
// on whatever someone else put there, so the name need not be secret.
func Name(dir string) string {
	return filepath.Join(dir, prefix+strconv.Itoa(os.Getpid())+"-"+strconv.FormatUint(rand.Uint64()|1<<63, 16))
}

// IsName reports whether an entry's name is that of a scratch directory.
func IsName(name string) bool { return strings.HasPrefix(name, prefix) }

// Remove deletes a tree, even one whose directories were made read-only, as Go's
// module cache is. It follows no symlink out of it.
func Remove(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	name := filepath.Base(path)
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		_ = root.Chmod(name, 0o700) // RemoveAll reports what is left
		if tree, err := root.OpenRoot(name); err == nil {
			_ = fs.WalkDir(tree.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					_ = tree.Chmod(name, 0o700)
				}
				return nil
			})
			_ = tree.Close()
		}
	}
	return root.RemoveAll(name)
}

// TempDirs are where a scratch directory may go, best first: in the workspace only as a last resort.
func TempDirs(env hostenv.Env, workspace string) []string {
	temps := []string{"/tmp", "/var/tmp", policy.SharedMemoryDir}
	if dir := env.Get("TMPDIR"); path.IsAbs(dir) {
		temps = slices.Insert(temps, 0, path.Clean(dir))
	}
	outside := slices.DeleteFunc(slices.Clone(temps), func(dir string) bool { return policy.Within(dir, workspace) })
	return append(outside, temps...)
}
