package resolve

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// programDirs are the names of the PATH entries that --hide-home leaves
// readable. Any other name is more likely a directory of documents.
var programDirs = []string{"bin", "sbin", ".bin", "shims", "condabin"}

// besidePrograms is what the programs in PREFIX/bin need of PREFIX.
var besidePrograms = []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"}

// toolchainMarkers show that all of PREFIX is a toolchain: Go, a JDK, conda, Maven.
// One of each pair lies directly in it, so a run that planted both could read it all.
var toolchainMarkers = [][2]string{{"VERSION", "pkg/tool"}, {"release", "lib/modules"}, {"conda-meta", "conda-meta/history"}, {"boot", "bin/m2.conf"}}

// homeOpener gathers what stays readable in a hidden home directory.
type homeOpener struct {
	m    *machine
	d    *draft
	git  *gitFiles
	open []realpath.Result
}

// hideHome needs all other rules, since what they deny has to stay denied.
func hideHome(m *machine, d *draft) error {
	if !d.Policy.HideHome {
		return nil
	}
	if m.home == "" || m.home == "/" {
		return policy.Invalid("--hide-home needs a home folder, and $HOME is %q: set it, or use --deny-read", m.Env.Get("HOME"))
	}
	if m.holdsHome(d.Workspace) {
		return policy.Invalid("workspace %q is or holds the home folder, which --hide-home closes: name a project's folder with --workspace", d.Workspace)
	}
	d.Rules.Sort()
	o := &homeOpener{m: m, d: d, git: newGitFiles(m, d)}
	o.keep(m.Follow(d.Workspace))
	if m.Self != "" {
		o.keep(m.Follow(m.Self))
	}
	o.keep(o.follow(d.PersistentCache))
	if m.Toolchains != nil {
		for _, p := range m.Toolchains(d.Resolved, m.Host) {
			o.keep(o.follow(p))
		}
	}
	for dir := range strings.SplitSeq(m.Env.Get("PATH"), ":") {
		o.keepPrograms(dir)
	}
	for _, config := range o.git.userConfigs() {
		o.keepGitSettings(config, 0)
	}
	o.keepMainRepository()
	for _, home := range m.homes {
		if home != "/" {
			d.add(policy.Rule{Effect: policy.Hidden, Path: home, Why: policy.ClosedHome.Reason(), Absent: m.Follow(home).Absent()})
		}
	}
	for _, at := range o.open {
		d.add(policy.Rule{Effect: policy.Readable, Path: at.Path, Why: policy.OpenInHome.Reason(), File: !at.IsDir()})
	}
	return nil
}

// keep leaves a path readable, if it would be without --hide-home.
func (o *homeOpener) keep(at realpath.Result) {
	isOpen := slices.ContainsFunc(o.open, func(open realpath.Result) bool { return policy.Within(at.Path, open.Path) })
	insideHome := policy.WithinAny(at.Path, o.m.homes) && !o.m.holdsHome(at.Path)
	if at.Exists() && insideHome && !isOpen && o.d.MayRead(at.Path) {
		o.open = append(o.open, at)
	}
}

// follow finds p, unless an earlier run could have planted a link on the way.
// Any directory may have been a workspace, but not a home directory or one above it;
// those in which dotfile managers put their links are trusted too.
func (o *homeOpener) follow(p string) realpath.Result {
	if !path.IsAbs(p) {
		return realpath.Result{}
	}
	at := o.m.Follow(p)
	for _, link := range at.Links {
		dir := path.Dir(link)
		trusted := o.m.holdsHome(dir) || dir == o.m.inHome(".config") || dir == o.m.inHome(".config/git")
		writable := o.d.inWritable(link) && !o.m.holdsHome(dir) || policy.Within(link, o.d.Workspace)
		if !trusted || writable || o.m.Follow(dir).IsSticky() {
			return realpath.Result{}
		}
	}
	return at
}

// keepPrograms keeps a PATH entry, and what its programs need beside it. The
// symlinks in it open nothing.
func (o *homeOpener) keepPrograms(dir string) {
	if !slices.Contains(programDirs, path.Base(dir)) {
		return
	}
	at := o.follow(dir)
	if !at.IsDir() || !policy.WithinAny(at.Path, o.m.homes) {
		return
	}
	prefix := path.Dir(at.Path)
	// These hold much else, and a marker in the workspace would be the command's word.
	if !o.m.holdsHome(prefix) && prefix != o.m.inHome(".local") && !o.d.inWritable(at.Path) {
		has := func(name string) bool { return o.follow(prefix + "/" + name).Exists() }
		if slices.ContainsFunc(toolchainMarkers, func(pair [2]string) bool { return has(pair[0]) && has(pair[1]) }) {
			o.keep(o.m.Follow(prefix))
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
	if !at.IsFile() || depth > maxIncludes || !o.d.MayRead(at.Path) {
		return
	}
	// A command could have written what it names.
	if policy.Within(at.Path, o.d.Workspace) || o.d.inWritable(at.Path) && o.d.MayCreate(at.Path) {
		return
	}
	o.keep(at)
	settings, _ := o.git.config(file) // what cannot be read opens nothing
	for _, s := range settings {
		switch {
		case s.IsInclude():
			o.keepGitSettings(hostenv.Absolute(s.Value, path.Dir(file), o.m.home), depth+1)
		case slices.Contains([]string{"core.excludesfile", "core.attributesfile", "commit.template"}, s.Section+"."+s.Key):
			if named := o.follow(hostenv.Absolute(s.Value, path.Dir(file), o.m.home)); named.IsFile() {
				o.keep(named)
			}
		}
	}
}

// keepMainRepository keeps the repository of a linked worktree. A command could
// have written the worktree's pointer, but not the one that points back.
func (o *homeOpener) keepMainRepository() {
	target, _ := o.git.pointer(o.d.Workspace+"/.git", "gitdir: ") // likewise
	own := o.follow(hostenv.Absolute(target, o.d.Workspace, ""))
	if target == "" || path.Base(path.Dir(own.Path)) != "worktrees" {
		return
	}
	common := o.m.Follow(path.Dir(path.Dir(own.Path)))
	if back, _ := o.git.pointer(own.Path+"/gitdir", ""); back != "" && o.m.Follow(hostenv.Absolute(back, own.Path, "")).Path == o.d.Workspace+"/.git" {
		o.keep(common)
	}
}
