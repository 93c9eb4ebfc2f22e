package policy

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

// maxLinks is the kernel's own bound on the symlinks in one lookup.
const maxLinks = 40

// trail is where a path leads, and by way of which symlinks.
type trail struct {
	path  string
	links []string
	node
}

// node is what lstat found at one path.
type node struct {
	mode   fs.FileMode
	target string
	// changed is the time of the last change, in nanoseconds.
	changed, size int64
	err           error
}

func (n node) absent() bool {
	return n.err == syscall.ENOENT || errors.Is(n.err, fs.ErrNotExist) || errors.Is(n.err, syscall.ENOTDIR)
}

func (n node) isDir() bool { return n.err == nil && n.mode.IsDir() }

func (n node) isFile() bool { return n.exists() && n.mode.IsRegular() }

// exists is false for the zero node too, which stands for no path.
func (n node) exists() bool { return n.err == nil && n != node{} }

// tracer follows paths, and remembers what it saw since most share ancestors.
type tracer map[string]node

func (t tracer) lstat(p string) node {
	n, ok := t[p]
	if !ok {
		n = lookAndRead(p)
		t[p] = n
	}
	return n
}

func lookAndRead(p string) node {
	n := lookAt(p)
	if n.mode&fs.ModeSymlink != 0 {
		n.target, n.err = os.Readlink(p)
	}
	return n
}

// trace follows the absolute path p. Past a name that cannot be looked at, the
// rest is kept as written, so that a rule can cover what does not exist yet.
func (t tracer) trace(p string) trail { return t.traceFrom("/", p) }

// trace skips the steps to the workspace or the home folder, where most paths lie.
func (b *builder) trace(p string) trail {
	for _, known := range [...]string{b.Workspace, b.home} {
		if known != "" && len(p) > len(known) && Within(p, known) {
			return b.traceFrom(known, p)
		}
	}
	return b.tracer.trace(p)
}

// traceFrom is trace for a path that starts with dir, which is the result of one.
func (t tracer) traceFrom(dir, whole string) trail {
	root := node{mode: fs.ModeDir}
	at := trail{path: dir, node: root}
	if dir != "/" {
		at.node = t.lstat(dir)
	}
	for p := strings.TrimPrefix(whole, dir); p != ""; {
		var name string
		name, p, _ = strings.Cut(p, "/")
		switch name {
		case "", ".":
			continue
		case "..":
			at.path = path.Dir(at.path)
			at.node = t.lstat(at.path)
			continue
		}
		parent := at
		at.path = child(at.path, name, whole)
		if at.err != nil {
			continue
		}
		if at.node = t.lstat(at.path); at.target == "" {
			continue
		}
		if at.links = append(at.links, at.path); len(at.links) > maxLinks {
			at.err = syscall.ELOOP
			break
		}
		p = at.target + "/" + p
		if at.path, at.node = parent.path, parent.node; path.IsAbs(p) {
			at.path, at.node = "/", root
		}
	}
	return at
}

// child joins dir and name. The result is usually the start of whole, and then needs no memory.
func child(dir, name, whole string) string {
	dir = strings.TrimSuffix(dir, "/")
	if rest, ok := strings.CutPrefix(whole, dir); ok && strings.HasPrefix(rest, "/") && strings.HasPrefix(rest[1:], name) {
		return whole[:len(dir)+1+len(name)]
	}
	return dir + "/" + name
}

// absolute expands ~ and takes a relative path from dir. It does not clean:
// what ".." means depends on the symlinks before it.
func absolute(p, dir, home string) string {
	switch {
	case home != "" && (p == "~" || strings.HasPrefix(p, "~/")):
		return home + p[1:]
	case path.IsAbs(p):
		return p
	}
	return dir + "/" + p
}

// badTilde reports a leading ~ that absolute would leave as it is.
func (b *builder) badTilde(text string) bool {
	return strings.HasPrefix(text, "~") && (b.home == "" || text != "~" && text[1] != '/')
}

// locate splits a user's path or glob into its literal folder and the rest.
// A name that exists as written, such as app/[id], is no glob.
func (b *builder) locate(text string) (at trail, glob string, err error) {
	if b.badTilde(text) {
		return at, "", invalid("cannot expand %q: only ~ and ~/ work, and they need $HOME; give the full path", text)
	}
	at = b.trace(absolute(text, b.Workspace, b.home))
	if !IsGlob(text) || at.err == nil && !strings.ContainsAny(text, "*?") {
		return at, "", nil
	}
	base, glob := doublestar.SplitPattern(strings.TrimRight(text, "/"))
	if !doublestar.ValidatePattern(glob) || path.Clean("/"+glob) != "/"+glob {
		return at, "", invalid("glob %q is malformed: close its brackets, and keep . and .. before the first wildcard", text)
	}
	return b.trace(absolute(base, b.Workspace, b.home)), glob, nil
}
