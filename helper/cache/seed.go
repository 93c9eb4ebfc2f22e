//go:build darwin || (linux && (amd64 || arm64))

package cache

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/toolchain"
)

// labelSuffix names the symlink beside a cache that tells its workspace. Commands cannot write there.
const labelSuffix = ".workspace"

// Seed readies the run's cache. What fails leaves it colder than it could be,
// and is tried again by the next run.
func Seed(r *policy.Resolved, seeds []toolchain.Seed) {
	if r.Cache != "" {
		hold(r.Cache, r.Workspace)
	}
	for _, seed := range seeds {
		stamp := toolchain.SeedFile{Path: ".stamp-" + seed.Name, Link: seed.Stamp}
		if old, _ := os.Readlink(r.CacheDir() + "/" + stamp.Path); old != "" && old == seed.Stamp {
			continue
		}
		_ = os.Mkdir(r.CacheDir(), 0o700) // one in a scratch directory is new
		root, err := os.OpenRoot(r.CacheDir())
		if err != nil {
			return
		}
		if s := (&seeder{policy: r, top: root}); s.putAll(seed.Files()) && seed.Stamp != "" {
			_ = root.Remove(stamp.Path)
			_ = root.Symlink(stamp.Link, stamp.Path)
		}
		_ = root.Close()
	}
}

// seeder writes into a directory that earlier commands have written. No symlink in it is
// followed out of it, and no file in it is opened but a new one.
type seeder struct {
	policy *policy.Resolved
	top    *os.Root
	// dir is the directory of the last file, which the next often shares.
	dir     *os.Root
	dirName string
}

func (s *seeder) putAll(files []toolchain.SeedFile) bool {
	complete := true
	for _, file := range files {
		if file.Copy != "" && !s.policy.MayRead(file.Copy) {
			continue // the copy would show what the policy hides
		}
		err := s.enter(path.Dir(file.Path))
		if err == nil {
			err = put(s.dir, path.Base(file.Path), file)
		}
		complete = complete && (err == nil || errors.Is(err, fs.ErrExist))
	}
	s.leave()
	return complete
}

func (s *seeder) leave() {
	if s.dir != nil {
		_ = s.dir.Close()
	}
	s.dir, s.dirName = nil, ""
}

func (s *seeder) enter(name string) (err error) {
	if name == s.dirName {
		return nil
	}
	s.leave()
	if s.dir, err = s.top.OpenRoot(name); err != nil {
		if err = s.top.MkdirAll(name, 0o700); err == nil {
			s.dir, err = s.top.OpenRoot(name)
		}
	}
	if err == nil {
		s.dirName = name
	}
	return err
}

func put(dir *os.Root, name string, file toolchain.SeedFile) error {
	switch {
	case file.Link != "":
		return dir.Symlink(file.Link, name)
	case file.Text != "":
		return replace(dir, name, strings.NewReader(file.Text))
	}
	info, err := dir.Lstat(name)
	if file.Copy == "" {
		if err == nil && (file.Remove || info.Mode()&fs.ModeSymlink != 0) {
			return dir.Remove(name)
		}
		return nil
	}
	// The policy judged this very name, so a link that is there now could lead to a secret.
	source, openErr := openWithoutLinks(file.Copy)
	if openErr != nil {
		return openErr
	}
	defer source.Close()
	from, statErr := source.Stat()
	if statErr != nil || !from.Mode().IsRegular() {
		return statErr
	}
	if upToDate := err == nil && !info.ModTime().Before(from.ModTime()); upToDate {
		return nil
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
