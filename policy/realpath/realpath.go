// Package realpath follows the symlinks of a path that need not exist, and says
// which symlinks it met: a sandboxed command may have made them.
//
// It has no compatibility promise.
package realpath

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// maxLinks is the kernel's own bound on the symlinks in one lookup. See path_resolution(7).
const maxLinks = 40

// Info is what lstat(2) found at one path. The zero Info stands for no path.
type Info struct {
	Mode fs.FileMode
	// Modified is the time of the last change, in nanoseconds.
	Modified, Size int64
	Err            error

	target string // of a symlink
}

// Exists reports whether something is there.
func (i Info) Exists() bool { return i.Err == nil && i != Info{} }

// Absent reports whether nothing is there. A path that cannot be looked at neither exists nor is absent.
func (i Info) Absent() bool {
	return i.Err == syscall.ENOENT || errors.Is(i.Err, fs.ErrNotExist) || errors.Is(i.Err, syscall.ENOTDIR)
}

// IsDir reports a directory.
func (i Info) IsDir() bool { return i.Err == nil && i.Mode.IsDir() }

// IsFile reports a regular file.
func (i Info) IsFile() bool { return i.Exists() && i.Mode.IsRegular() }

// IsSticky reports a directory such as /tmp, in which any user may leave entries.
func (i Info) IsSticky() bool { return i.Mode&fs.ModeSticky != 0 }

// Result is where a path leads, and by way of which symlinks.
type Result struct {
	Path  string
	Links []string
	Info
}

// Cache follows paths and remembers what it saw, since most share ancestors.
// The zero Cache is ready for use.
type Cache struct {
	seen map[string]Info
	// shortcuts are directories that have no symlink on the way to them.
	shortcuts []string
}

// NewCache returns a Cache with room for this many paths.
func NewCache(size int) *Cache { return &Cache{seen: make(map[string]Info, size)} }

// Shortcut lets Follow skip the steps to dir, which is the Path of a Result.
func (c *Cache) Shortcut(dir string) { c.shortcuts = append(c.shortcuts, dir) }

// Lstat is the function Lstat, asked once for each path.
func (c *Cache) Lstat(p string) Info {
	info, ok := c.seen[p]
	if ok {
		return info
	}
	if info = Lstat(p); info.Mode&fs.ModeSymlink != 0 {
		info.target, info.Err = os.Readlink(p)
	}
	if c.seen == nil {
		c.seen = map[string]Info{}
	}
	c.seen[p] = info
	return info
}

// Follow follows the absolute path p. Past a name that cannot be looked at, the
// rest is kept as written, so that a rule can cover what does not exist yet.
func (c *Cache) Follow(p string) Result {
	root := Result{Path: "/", Mode: fs.ModeDir}
	at := root
	for _, dir := range c.shortcuts {
		if rest, ok := strings.CutPrefix(p, dir); ok && strings.HasPrefix(rest, "/") {
			at, p = Result{Path: dir, Info: c.Lstat(dir)}, rest
			break
		}
	}
	for p != "" {
		var name string
		name, p, _ = strings.Cut(p, "/")
		switch name {
		case "", ".":
			continue
		case "..":
			at.Path = path.Dir(at.Path)
			at.Info = c.Lstat(at.Path)
			continue
		}
		parent := at
		at.Path = strings.TrimSuffix(at.Path, "/") + "/" + name
		if at.Err != nil {
			continue
		}
		if at.Info = c.Lstat(at.Path); at.target == "" {
			continue
		}
		if at.Links = append(at.Links, at.Path); len(at.Links) > maxLinks {
			at.Err = syscall.ELOOP
			break
		}
		if p = at.target + "/" + p; path.IsAbs(p) {
			parent = root
		}
		at.Path, at.Info = parent.Path, parent.Info
	}
	return at
}

// Of follows the symlinks of an absolute path, which need not exist.
func Of(p string) string { return new(Cache).Follow(p).Path }
