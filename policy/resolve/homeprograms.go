package resolve

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

// maxPrograms bounds the entries of one directory on PATH that are looked at one by one.
const maxPrograms = 256

func isProgram(at realpath.Result) bool { return at.IsFile() && at.Mode&0o111 != 0 }

// keepPrograms keeps a PATH entry, and what its programs need.
func (o *homeOpener) keepPrograms(dir string) {
	at := o.follow(dir)
	if !at.IsDir() || !o.isClosed(at.Path) {
		return
	}
	whole := slices.Contains(programDirs, path.Base(dir))
	if whole {
		o.keepPrefix(path.Dir(at.Path))
		o.keep(at)
	}
	// A toolchain's own bin has no link that leaves it. A link in the workspace is the command's word.
	if whole && !o.isShared(path.Dir(path.Clean(dir))) || o.commandWrites(at.Path) {
		return
	}
	entries := o.m.list(at.Path).entries
	for _, entry := range entries[:min(len(entries), maxPrograms)] {
		// Whoever can put a link here runs code outside anyway. It opens a program, and no document.
		if entry.Type() == fs.ModeSymlink || !whole && entry.Type().IsRegular() {
			o.keepProgram(o.m.Follow(at.Path + "/" + entry.Name()))
		}
	}
}

// keepProgram keeps a program, and the tree that it was installed with.
func (o *homeOpener) keepProgram(at realpath.Result) {
	if !isProgram(at) || !o.isClosed(at.Path) {
		return
	}
	// A link that the command can replace could lead to any program.
	if slices.ContainsFunc(at.Links, o.commandWrites) {
		return
	}
	dir := path.Dir(at.Path)
	if packages, _, found := strings.Cut(at.Path, "/node_modules/"); found {
		o.keep(o.m.Follow(packages + "/node_modules"))
	} else if slices.Contains(programDirs, path.Base(dir)) {
		o.keepPrefix(path.Dir(dir))
		o.keep(o.m.Follow(dir))
	} else if o.isRelease(dir) {
		o.keep(o.m.Follow(dir))
	} else {
		o.keepPrefix(dir)
	}
	o.keep(at)
}

// keepPrefix keeps what the programs in prefix/bin need.
func (o *homeOpener) keepPrefix(prefix string) {
	// A marker in the workspace would be the command's word.
	if o.isShared(prefix) || o.commandWrites(prefix) || o.isOpen(prefix) {
		return
	}
	has := func(name string) bool { return !o.m.lacks(prefix, name) && o.follow(prefix+"/"+name).Exists() }
	if o.isRelease(prefix) || slices.ContainsFunc(toolchainMarkers, func(pair [2]string) bool { return has(pair[0]) && has(pair[1]) }) {
		o.keep(o.m.Follow(prefix))
		return
	}
	for _, name := range besidePrograms {
		if has(name) {
			o.keep(o.follow(prefix + "/" + name))
		}
	}
}

// isShared reports a prefix that holds much besides programs.
func (o *homeOpener) isShared(prefix string) bool {
	return o.m.holdsHome(prefix) || o.m.isPersonal(prefix)
}

// isRelease reports a directory in which an installer has put one version of a tool,
// such as ~/.local/share/tool/versions/1.2. The tool's data lies beside it, if anywhere.
func (o *homeOpener) isRelease(dir string) bool {
	name := path.Base(dir)
	hasVersion := strings.ContainsAny(name, "0123456789") && strings.Contains(name[1:], ".")
	return hasVersion && slices.ContainsFunc(o.closed, func(home string) bool {
		return slices.ContainsFunc(installRoots, func(root string) bool { return policy.Within(dir, home+"/"+root) })
	})
}
