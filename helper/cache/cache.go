//go:build darwin || (linux && (amd64 || arm64))

package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/resolve"
)

// Cache is the directory in which one workspace's toolchains keep their caches.
type Cache struct {
	Path string
	// Workspace is empty if it is not known.
	Workspace string
	// Temp are the workspace's TMPDIR, and the entries that its runs made in shared temp directories.
	Temp []string
	// Bytes counts those too.
	Bytes int64
}

// ErrInUse means that a running command has the cache.
var ErrInUse = errors.New("a command is using it")

// List lists the caches of the user whose environment is env.
func List(env []string) ([]Cache, error) {
	root := hostenv.Env(env).Own(hostenv.Cache)
	entries, err := os.ReadDir(root)
	if err != nil && !os.IsNotExist(err) {
		return nil, fmt.Errorf("list the caches: %w", err)
	}
	var caches []Cache
	for _, entry := range entries {
		if !entry.IsDir() || !resolve.IsCacheName(entry.Name()) {
			continue
		}
		c := Cache{Path: filepath.Join(root, entry.Name())}
		c.Workspace, _ = os.Readlink(c.Path + labelSuffix)
		caches = append(caches, c)
	}
	for i := range caches {
		c := &caches[i]
		c.Temp = tempOf(*c, caches)
		for _, top := range append([]string{c.Path}, c.Temp...) {
			c.Bytes += sizeOf(top)
		}
	}
	return caches, nil
}

// sizeOf does not count what cannot be listed.
func sizeOf(top string) (bytes int64) {
	_ = filepath.WalkDir(top, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}

// Remove deletes the cache and the temp files, and nothing that it links to.
func (c Cache) Remove() error {
	err := ErrInUse
	scratch.Claim(c.Path, func() {
		if err = c.removeTemp(); err != nil {
			return
		}
		if err = scratch.Remove(c.Path); err == nil {
			_ = os.Remove(c.Path + labelSuffix) // there may be none
			err = os.RemoveAll(c.Path + resolve.CopiesSuffix)
		}
	})
	return err
}

// SweepScratch removes the scratch directories that killed runs left.
func SweepScratch(env []string) {
	for _, dir := range scratch.TempDirs(env, "") {
		scratch.Sweep(dir, math.MaxInt64)
	}
}
