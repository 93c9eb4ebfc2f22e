package resolve

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// maxPlainFile bounds a settings file that is searched for signs of a secret.
const maxPlainFile = 64 << 10

// homeOpener gathers what stays readable in a closed home directory.
type homeOpener struct {
	m   *machine
	d   *draft
	git *gitFiles
	// closed are the homes that this run closes.
	closed []string
	open   []realpath.Result
}

// hideHome needs all other rules, since what they deny has to stay denied.
func hideHome(m *machine, d *draft) error {
	if !d.Policy.ClosesHome() {
		return nil
	}
	if d.Policy.HideHome && !m.isPrivate(m.home) {
		return policy.Invalid("--hide-home needs a home folder, and $HOME is %q: set it, or use --deny-read", m.Env.Get("HOME"))
	}
	if d.Policy.HideHome && m.holdsHome(d.Workspace) {
		return policy.Invalid("workspace %q is or holds the home folder, which --hide-home closes: name a project's folder with --workspace", d.Workspace)
	}
	d.Rules.Sort()
	o := &homeOpener{m: m, d: d, git: newGitFiles(m, d)}
	for _, home := range m.homes {
		if m.isPrivate(home) && !o.isGranted(home, home) {
			o.closed = append(o.closed, home)
		}
	}
	if len(o.closed) == 0 {
		return nil
	}
	o.keepProject()
	o.keepOwnFiles()
	o.keepToolchains()
	for _, config := range o.git.userConfigs() {
		o.keepGitSettings(config, 0)
	}
	for _, home := range o.closed {
		d.add(policy.Rule{Effect: policy.Hidden, Path: home, Why: policy.ClosedHome.Reason(), Absent: m.Follow(home).Absent()})
	}
	for _, at := range o.open {
		d.add(policy.Rule{Effect: policy.Readable, Path: at.Path, Why: policy.OpenInHome.Reason(), File: !at.IsDir()})
	}
	d.closedHomes = o.closed
	return nil
}

// isPrivate reports a home that is one user's. Containers and service accounts
// have others, such as /, /tmp and /usr/sbin, without which nothing would run.
func (m *machine) isPrivate(home string) bool {
	at := m.Follow(home)
	isSystem := home == "" || home == "/" || slices.Contains(systemDirs, home) || policy.IsDevicePath(home)
	return !isSystem && !at.IsSticky() && !at.IsFile()
}

// isGranted reports whether a rule in the home, or on it, opens p already.
func (o *homeOpener) isGranted(p, home string) bool {
	d := o.d.Decide(policy.Request{Op: policy.Read, Path: p})
	return d.Allowed && d.Rule != nil && policy.Within(d.Rule.Path, home)
}

// isClosed reports a path inside a closed home.
func (o *homeOpener) isClosed(p string) bool {
	return policy.WithinAny(p, o.closed) && !o.m.holdsHome(p)
}

func (o *homeOpener) isOpen(p string) bool {
	return slices.ContainsFunc(o.open, func(open realpath.Result) bool { return policy.Within(p, open.Path) })
}

// commandWrites reports a path at which this run, or the last one here, may have put anything.
func (o *homeOpener) commandWrites(p string) bool {
	inWorkspace := policy.Within(p, o.d.Workspace) && !o.m.holdsHome(o.d.Workspace)
	return inWorkspace || slices.ContainsFunc(o.d.writable, func(root string) bool {
		// A home stays read-only inside a temp directory.
		closedInside := o.m.holdsHome(root) && policy.WithinAny(p, o.closed)
		return policy.Within(p, root) && !closedInside
	})
}

// keep leaves a path readable, if it would be in an open home.
func (o *homeOpener) keep(at realpath.Result) {
	if !at.Exists() || !o.isClosed(at.Path) || o.isOpen(at.Path) || !o.d.MayRead(at.Path) {
		return
	}
	if !slices.ContainsFunc(o.closed, func(home string) bool { return o.isGranted(at.Path, home) }) {
		o.open = append(o.open, at)
	}
}

// keepIfPlain keeps a file that shows no sign of a secret.
func (o *homeOpener) keepIfPlain(at realpath.Result) {
	if !at.IsFile() || at.Size > maxPlainFile || o.isOpen(at.Path) {
		return
	}
	text, err := realpath.ReadFile(at.Path, maxPlainFile)
	text = strings.ToLower(text)
	if err == nil && !slices.ContainsFunc(signsOfSecrets, func(sign string) bool { return strings.Contains(text, sign) }) {
		o.keep(at)
	}
}

// follow finds p, unless an earlier run could have planted a link on the way.
func (o *homeOpener) follow(p string) realpath.Result {
	if !path.IsAbs(p) {
		return realpath.Result{}
	}
	at := o.m.Follow(p)
	for _, link := range at.Links {
		if !o.holdsUsersLinks(path.Dir(link)) || o.commandWrites(link) || o.m.Follow(path.Dir(link)).IsSticky() {
			return realpath.Result{}
		}
	}
	return at
}

// holdsUsersLinks reports a directory whose symlinks are the user's, or a dotfile or version
// manager's. Any directory may have been a workspace, but not a home or one above it, and a dot
// directory only if it was named or is a work tree. sbx's caches are every run's to write.
func (o *homeOpener) holdsUsersLinks(dir string) bool {
	if o.m.holdsHome(dir) {
		return true
	}
	for _, home := range o.m.homes {
		if strings.HasPrefix(dir, home+"/.") {
			inCache := policy.Within(dir, o.m.Follow(o.m.Env.Own(hostenv.Cache)).Path)
			// ~/.config itself is often the repository of dotfiles.
			isSettingsDir := dir == home+"/.config" || dir == home+"/.config/git"
			return !inCache && (isSettingsDir || o.m.workTreeOf(dir, home) == "")
		}
	}
	return false
}

// workTreeOf returns the top of the nearest work tree that holds dir and lies beneath above, or "".
func (m *machine) workTreeOf(dir, above string) string {
	for ; dir != above && policy.Within(dir, above); dir = path.Dir(dir) {
		if slices.ContainsFunc(workTreeMarkers, func(name string) bool { return m.Lstat(dir + "/" + name).Exists() }) {
			return dir
		}
	}
	return ""
}

// keepListed hands keep each path of the lists that dir has. With inHome, the
// variables count too, and so do those that move a part of the home.
func (o *homeOpener) keepListed(lists []homeList, dir string, inHome bool, keep func(realpath.Result)) {
	moved := inHome && slices.ContainsFunc([]hostenv.Location{hostenv.Config, hostenv.Data, hostenv.Cache}, func(base hostenv.Location) bool {
		value := o.m.Env.Get(base.Variable)
		return value != "" && value != dir+"/"+base.InHome
	})
	for _, list := range lists {
		for name := range strings.FieldsSeq(list.paths) {
			switch {
			case name[0] == '$' && inHome:
				keep(o.follow(o.m.Env.Get(name[1:])))
			case strings.Contains(name, "*") && !o.m.lacks(dir, path.Dir(name)):
				matches, _ := fs.Glob(os.DirFS(dir), name) // the patterns are the table's
				for _, match := range matches {
					keep(o.follow(dir + "/" + match))
				}
			case name[0] != '$' && !o.m.lacks(dir, name):
				keep(o.follow(dir + "/" + name))
			}
			if moved && name[0] == '.' {
				keep(o.follow(o.m.Env.InHome("", name)))
			}
		}
	}
}

// keepProject keeps the workspace, the work tree that it is a part of, and what tools look for above that.
func (o *homeOpener) keepProject() {
	tree := o.d.Workspace
	for _, home := range o.closed {
		// A submodule's repository lies in the tree above its own.
		for top := o.m.workTreeOf(tree, home); top != "" && !o.m.isPersonal(top); top = o.m.workTreeOf(path.Dir(top), home) {
			tree = top
			o.keepMainRepository(top)
			if !o.m.Lstat(top + "/.git").IsFile() {
				break
			}
		}
	}
	o.keep(o.m.Follow(tree))
	if !policy.WithinAny(tree, o.closed) {
		// A worktree elsewhere can belong to a repository in the home.
		if top := o.m.workTreeOf(tree, "/"); top != "" {
			o.keepMainRepository(top)
		}
	}
	dirs := slices.Clone(o.closed)
	for dir := path.Dir(tree); o.isClosed(dir); dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		o.keepListed(openAbove, dir, false, o.keep)
		o.keepListed(openAboveIfPlain, dir, false, o.keepIfPlain)
	}
}

// keepOwnFiles keeps sbx's cache for this workspace, and what an sbx inside needs to find its settings.
func (o *homeOpener) keepOwnFiles() {
	if o.m.Self != "" {
		o.keep(o.m.Follow(o.m.Self))
		o.keep(o.follow(ServerBeside(o.m.Self)))
	}
	for _, p := range []string{o.d.PersistentCache, o.m.Env.Own(hostenv.Config, "config.toml"), o.m.Env.Own(hostenv.State, "trust")} {
		// No run can write the directories that hold these.
		if p != "" {
			o.keep(o.m.Follow(p))
		}
	}
}

func (o *homeOpener) keepToolchains() {
	for _, home := range o.closed {
		// The account's home counts too: PATH often leads there while $HOME is a stand-in.
		o.keepListed(openInHome, home, home == o.closed[0], o.keep)
		o.keepListed(openIfPlain, home, home == o.closed[0], o.keepIfPlain)
		if o.m.OS == "darwin" {
			o.keepListed(openInMacHome, home, false, o.keep)
			for _, name := range openInMacSupport {
				o.keep(o.follow(home + "/Library/Application Support/" + name))
			}
		}
	}
	if o.m.Toolchains != nil {
		for _, p := range o.m.Toolchains(o.d.Resolved, o.m.Host) {
			if rest, ok := strings.CutPrefix(p, o.closed[0]+"/"); !ok || !o.m.lacks(o.closed[0], rest) {
				o.keep(o.follow(p))
			}
		}
	}
	for dir := range strings.SplitSeq(o.m.Env.Get("PATH"), ":") {
		o.keepPrograms(dir)
	}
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
		case slices.Contains(gitNamedPaths, s.Section+"."+s.Key):
			// A relative directory is one in each repository.
			if named := o.follow(hostenv.Absolute(s.Value, path.Dir(file), o.m.home)); named.IsFile() || path.IsAbs(hostenv.ExpandHome(s.Value, o.m.home)) {
				o.keep(named)
			}
		}
	}
}

// keepMainRepository keeps the repository of a linked worktree. A command could
// have written the worktree's pointer, but not the one that points back.
func (o *homeOpener) keepMainRepository(tree string) {
	target, _ := o.git.pointer(tree+"/.git", "gitdir: ") // what cannot be read opens nothing
	own := o.follow(hostenv.Absolute(target, tree, ""))
	if target == "" || path.Base(path.Dir(own.Path)) != "worktrees" {
		return
	}
	common := o.m.Follow(path.Dir(path.Dir(own.Path)))
	if back, _ := o.git.pointer(own.Path+"/gitdir", ""); back != "" && o.m.Follow(hostenv.Absolute(back, own.Path, "")).Path == tree+"/.git" {
		o.keep(common)
	}
}
