//go:build darwin || (linux && (amd64 || arm64))

package helper

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
)

// The sizes of a temp folder's own listing up to which every run sweeps it.
// Runs that make no scratch folder are the ones that have to start fastest.
const (
	sweepBudget        = 4 << 10
	scratchSweepBudget = 256 << 10
)

// labelSuffix names the symlink beside a cache that tells its workspace. Commands cannot write there.
const labelSuffix = ".workspace"

// furnish readies the run's folders. What fails leaves a cache colder than it
// could be, and is tried again by the next run.
func furnish(r *policy.Resolved, temp string) {
	if r.Scratch == "" {
		scratch.Sweep(temp, sweepBudget)
	} else {
		scratch.Sweep(path.Dir(r.Scratch), scratchSweepBudget)
	}
	if r.Cache != "" {
		scratch.Hold(r.Cache)
		if _, err := os.Readlink(r.Cache + labelSuffix); err != nil {
			_ = os.Symlink(r.Workspace, r.Cache+labelSuffix)
		}
	}
	for _, f := range r.Furnishings {
		stamp := policy.Item{Path: ".stamp-" + f.Name, Link: f.Stamp}
		if old, _ := os.Readlink(r.CacheFolder() + "/" + stamp.Path); old != "" && old == f.Stamp {
			continue
		}
		_ = os.Mkdir(r.CacheFolder(), 0o700) // one in a scratch folder is new
		root, err := os.OpenRoot(r.CacheFolder())
		if err != nil {
			return
		}
		if c := (&cache{top: root}); c.putAll(f.Items()) && f.Stamp != "" {
			_ = root.Remove(stamp.Path)
			_ = root.Symlink(stamp.Link, stamp.Path)
		}
		_ = root.Close()
	}
}

// cache is a folder that earlier commands have written. No symlink in it is
// followed out of it, and no file in it is opened but a new one.
type cache struct {
	top *os.Root
	// dir is the folder of the last item, which the next often shares.
	dir     *os.Root
	dirName string
}

func (c *cache) putAll(items []policy.Item) bool {
	complete := true
	for _, item := range items {
		err := c.enter(path.Dir(item.Path))
		if err == nil {
			err = put(c.dir, path.Base(item.Path), item)
		}
		complete = complete && (err == nil || errors.Is(err, fs.ErrExist))
	}
	c.leave()
	return complete
}

func (c *cache) leave() {
	if c.dir != nil {
		_ = c.dir.Close()
	}
	c.dir, c.dirName = nil, ""
}

func (c *cache) enter(name string) (err error) {
	if name == c.dirName {
		return nil
	}
	c.leave()
	if c.dir, err = c.top.OpenRoot(name); err != nil {
		if err = c.top.MkdirAll(name, 0o700); err == nil {
			c.dir, err = c.top.OpenRoot(name)
		}
	}
	if err == nil {
		c.dirName = name
	}
	return err
}

func put(dir *os.Root, name string, item policy.Item) error {
	switch {
	case item.Link != "":
		return dir.Symlink(item.Link, name)
	case item.Text != "":
		return replace(dir, name, strings.NewReader(item.Text))
	}
	info, err := dir.Lstat(name)
	if item.Copy == "" {
		if err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return dir.Remove(name)
		}
		return nil
	}
	// The policy judged this very name, so a link that is there now could lead to a secret.
	source, openErr := openWithoutLinks(item.Copy)
	if openErr != nil {
		return openErr
	}
	defer source.Close()
	from, statErr := source.Stat()
	if statErr != nil || !from.Mode().IsRegular() || err == nil && !info.ModTime().Before(from.ModTime()) {
		return statErr
	}
	return replace(dir, name, source)
}

// replace never shows a part of the file to a run that is under way.
func replace(dir *os.Root, name string, content io.Reader) error {
	temp := ".new-" + strconv.FormatUint(rand.Uint64(), 36)
	f, err := dir.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err = errors.Join(err, f.Close()); err == nil {
		err = dir.Rename(temp, name)
	}
	if err != nil {
		_ = dir.Remove(temp)
	}
	return err
}
