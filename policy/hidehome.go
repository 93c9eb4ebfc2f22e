package policy

import (
	"path"
	"slices"
	"strings"
)

const whyHideHome = "--hide-home closes the home folder"

// programFolders are the names of the PATH entries that --hide-home leaves
// readable. Any other name is more likely a folder of documents.
var programFolders = []string{"bin", "sbin", ".bin", "shims", "condabin"}

// besidePrograms is what the programs in PREFIX/bin need of PREFIX.
var besidePrograms = []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"}

// kitMarkers show that all of PREFIX is a toolchain: Go, a JDK, conda, Maven.
// One of each pair lies directly in it, so a run that planted both could read it all.
var kitMarkers = [][2]string{{"VERSION", "pkg/tool"}, {"release", "lib/modules"}, {"conda-meta", "conda-meta/history"}, {"boot", "bin/m2.conf"}}

// homeOpener gathers what stays readable in a hidden home folder.
type homeOpener struct {
	*builder
	open []trail
}

// hideHome needs all other rules, since what they deny has to stay denied.
func (b *builder) hideHome() error {
	if !b.Policy.HideHome {
		return nil
	}
	if b.home == "" || b.home == "/" {
		return invalid("--hide-home needs a home folder, and $HOME is %q: set it, or use --deny-read", b.env.get("HOME"))
	}
	if b.holdsHome(b.Workspace) {
		return invalid("workspace %q is or holds the home folder, which --hide-home closes: name a project's folder with --workspace", b.Workspace)
	}
	b.order()
	o := &homeOpener{builder: b}
	o.keep(b.trace(b.Workspace))
	if b.host.Self != "" {
		o.keep(b.trace(b.host.Self))
	}
	o.keep(o.follow(b.keptCache))
	o.keepToolchains()
	for dir := range strings.SplitSeq(b.env.get("PATH"), ":") {
		o.keepPrograms(dir)
	}
	for _, config := range b.userGitConfigs() {
		o.keepGitSettings(config, 0)
	}
	o.keepMainRepository()
	for _, home := range b.homes {
		if home != "/" {
			b.add(Rule{Effect: Hidden, Path: home, Why: whyHideHome, Absent: b.trace(home).absent()})
		}
	}
	for _, at := range o.open {
		b.add(Rule{Effect: Readable, Path: at.path, Why: "--hide-home leaves it readable", File: !at.isDir()})
	}
	return nil
}

func (b *builder) holdsHome(p string) bool {
	return slices.ContainsFunc(b.homes, func(home string) bool { return Within(home, p) })
}

// keep leaves a path readable, if it would be without --hide-home.
func (o *homeOpener) keep(at trail) {
	kept := func(open trail) bool { return Within(at.path, open.path) }
	if at.exists() && withinAny(at.path, o.homes) && !o.holdsHome(at.path) && !slices.ContainsFunc(o.open, kept) && o.mayRead(at.path) {
		o.open = append(o.open, at)
	}
}

// follow finds p, unless an earlier run could have planted a link on the way.
// Any folder may have been a workspace, but not a home folder or one above it;
// those in which dotfile managers put their links are trusted too.
func (o *homeOpener) follow(p string) trail {
	if !path.IsAbs(p) {
		return trail{}
	}
	at := o.trace(p)
	for _, link := range at.links {
		dir := path.Dir(link)
		trusted := o.holdsHome(dir) || dir == o.inHome(".config") || dir == o.inHome(".config/git")
		if !trusted || o.inRoot(link) && !o.holdsHome(dir) || isSticky(o.trace(dir)) || Within(link, o.Workspace) {
			return trail{}
		}
	}
	return at
}

func (o *homeOpener) keepToolchains() {
	for i := range toolchains {
		tool := &toolchains[i]
		for name := range strings.FieldsSeq(tool.installed) {
			if variable, ok := strings.CutPrefix(name, "$"); ok {
				o.keep(o.follow(o.env.get(variable)))
			} else if rest, ok := strings.CutPrefix(name, "./"); !ok {
				o.keep(o.follow(o.inHome(name)))
			} else if dir := o.userFolderName(tool); dir != "" {
				o.keep(o.follow(dir + "/" + rest))
			}
		}
	}
}

// keepPrograms keeps a PATH entry, and what its programs need beside it. The
// symlinks in it open nothing.
func (o *homeOpener) keepPrograms(dir string) {
	if !slices.Contains(programFolders, path.Base(dir)) {
		return
	}
	at := o.follow(dir)
	if !at.isDir() || !withinAny(at.path, o.homes) {
		return
	}
	prefix := path.Dir(at.path)
	// These hold much else, and a marker in the workspace would be the command's word.
	if !o.holdsHome(prefix) && prefix != o.inHome(".local") && !o.inRoot(at.path) {
		has := func(name string) bool { return o.follow(prefix + "/" + name).exists() }
		if slices.ContainsFunc(kitMarkers, func(pair [2]string) bool { return has(pair[0]) && has(pair[1]) }) {
			o.keep(o.trace(prefix))
		}
		for _, name := range besidePrograms {
			o.keep(o.follow(prefix + "/" + name))
		}
	}
	o.keep(at)
}

// keepGitSettings keeps the files that the user's git settings name: git stops at an include that it cannot read.
func (o *homeOpener) keepGitSettings(file string, depth int) {
	at := o.follow(file)
	if !at.isFile() || depth > maxIncludes || !o.mayRead(at.path) || Within(at.path, o.Workspace) || o.inRoot(at.path) && o.mayWrite(at.path) {
		return
	}
	o.keep(at)
	settings, _ := o.readConfig(file) // what cannot be read opens nothing
	for _, s := range settings {
		switch {
		case s.IsInclude():
			o.keepGitSettings(absolute(s.Value, path.Dir(file), o.home), depth+1)
		case s.Section == "core" && (s.Key == "excludesfile" || s.Key == "attributesfile"), s.Section == "commit" && s.Key == "template":
			if named := o.follow(absolute(s.Value, path.Dir(file), o.home)); named.isFile() {
				o.keep(named)
			}
		}
	}
}

// keepMainRepository keeps the repository of a linked worktree. A command could
// have written the worktree's pointer, but not the one that points back.
func (o *homeOpener) keepMainRepository() {
	target, _ := o.readPointer(o.Workspace+"/.git", "gitdir: ") // likewise
	own := o.follow(absolute(target, o.Workspace, ""))
	if target == "" || path.Base(path.Dir(own.path)) != "worktrees" {
		return
	}
	common := o.trace(path.Dir(path.Dir(own.path)))
	if back, _ := o.readPointer(own.path+"/gitdir", ""); back != "" && o.trace(absolute(back, own.path, "")).path == o.Workspace+"/.git" {
		o.keep(common)
	}
}
