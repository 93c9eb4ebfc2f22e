package policy

import (
	"cmp"
	"hash/fnv"
	"os"
	"path"
	"strconv"
	"strings"
)

// Furnishing is what one tool needs in the cache before the command starts.
// Earlier commands wrote the cache, so whoever applies it must follow no
// symlink out of it.
type Furnishing struct {
	// Name is unique among a policy's furnishings, and can be a file's name.
	Name string
	// Stamp changes when the items may have. Until then one application is
	// enough. A furnishing with no stamp and no name is due now.
	Stamp string
	// Items lists folders and reads files, so it is only called for a new stamp.
	Items func() []Item
}

// Item is a file at Path, which is relative to [Resolved.CacheFolder]. At
// most one other field is set; with none, a symlink at Path is removed.
type Item struct {
	Path string
	// Link is the target of a symlink, and Copy a file that the command may
	// read, with no symlink on the way. A link leaves what is at Path in
	// place, and a copy replaces only what is older.
	Link, Copy string
	// Text replaces what is at Path.
	Text string
}

// CacheFolder is where the toolchains keep their caches in this run.
func (r *Resolved) CacheFolder() string {
	if r.Cache != "" {
		return r.Cache
	}
	return r.Scratch + "/cache"
}

// setting is a variable for the command. A value that starts with a blank follows the user's own.
type setting struct{ name, value string }

// toolSetup is one row of toolchains on this machine.
type toolSetup struct {
	*builder
	*toolchain
	// own is the tool's folder in the cache, and user the user's, if it exists.
	own  string
	user trail
	// extra is furnished beside what the row links, and bears on the stamp.
	extra []Item
	// watched are further paths that a download touches.
	watched []string
}

// planToolchains points each tool at its folder. It needs the final rules.
func (b *builder) planToolchains() {
	b.settings = make([]setting, 0, len(toolchains)+4)
	t := new(toolSetup)
	for i := range toolchains {
		if tool := &toolchains[i]; tool.folder != "" {
			*t = toolSetup{builder: b, toolchain: tool, user: b.userFolder(tool)}
			t.plan()
		}
	}
}

func (t *toolSetup) plan() {
	if t.Policy.passes(t.variable) || t.Policy.passes(t.synonym) {
		return
	}
	// The user made it writable, by a flag or by keeping it in the workspace.
	granted := t.user.path != "" && t.inRoot(t.user.path) && t.mayWrite(t.user.path+"/-")
	offline := t.used != "" && !t.mayDownload()
	downloaded := offline && t.keptCache != "" && t.trace(t.keptCache+"/"+t.used).exists()
	if granted || offline && !downloaded && t.user.isDir() {
		if t.variable != "" && t.env.get(t.variable) == "" && Within(t.usual, ".cache") {
			t.set(t.variable, t.user.path) // it would follow XDG_CACHE_HOME
		}
		return
	}
	if t.own = t.CacheFolder() + "/" + t.folder; downloaded {
		t.own = t.keptCache + "/" + t.folder // read-only reads what other runs have downloaded
	}
	if t.variable != "" {
		t.set(t.variable, t.own)
	}
	if t.synonym != "" && t.env.get(t.synonym) != "" {
		t.set(t.synonym, t.own)
	}
	if t.adjust != nil {
		t.adjust(t)
	}
	// A scratch folder would have to be furnished at every start.
	if t.Cache != "" && t.user.isDir() {
		t.planSharing()
	}
}

func (b *builder) set(name, value string) { b.settings = append(b.settings, setting{name, value}) }

func (b *builder) mayRead(p string) bool { return b.decideRead(p).Allowed }

func (b *builder) mayWrite(p string) bool { return b.decideWrite(Request{Op: Create, Path: p}).Allowed }

func (b *builder) mayDownload() bool {
	p := &b.Policy
	return p.Net || p.AllowLocalhost || p.Ask || len(p.ProxiedHosts())+len(p.AllowPorts) > 0
}

// userFolder finds the folder that the tool would use outside. Its path is empty if that is not known.
func (b *builder) userFolder(tool *toolchain) trail {
	if dir := b.userFolderName(tool); path.IsAbs(dir) {
		return b.trace(dir)
	}
	return trail{}
}

func (b *builder) userFolderName(tool *toolchain) string {
	switch dir := cmp.Or(b.env.get(tool.variable), b.env.get(tool.synonym)); {
	case tool.locate != nil:
		return tool.locate(b)
	case dir != "" || tool.usual == "":
		return dir
	case tool.macUsual != "" && b.host.OS == "darwin":
		return b.inHome(tool.macUsual)
	}
	return b.inHome(tool.usual)
}

// inHome places a path of the home folder, which an XDG variable may have moved.
func (b *builder) inHome(p string) string {
	for _, moved := range movedHomes[:xdgHomes] {
		if Within(p, moved.path) {
			if dir := b.env.get(moved.variable); path.IsAbs(dir) {
				return dir + p[len(moved.path):]
			}
		}
	}
	if b.home == "" {
		return ""
	}
	return b.home + "/" + p
}

// planSharing costs a few lstat calls. The rest waits until the stamp is found to be new.
func (t *toolSetup) planSharing() {
	var lock trail
	if t.lock != "" {
		lock = t.trace(t.Workspace + "/" + t.lock)
	}
	if len(t.link)+len(t.extra) == 0 && !lock.isFile() {
		return
	}
	stamp := strconv.AppendInt([]byte(t.user.path), t.changedAt(t.user.path), 36)
	stamp = strconv.AppendInt(stamp, lock.changed, 36)
	for _, name := range t.changes {
		stamp = strconv.AppendInt(stamp, t.changedAt(t.user.path+"/"+name), 36)
	}
	for _, p := range t.watched {
		stamp = strconv.AppendInt(stamp, t.changedAt(p), 36)
	}
	for _, item := range t.extra {
		stamp = append(append(stamp, item.Link...), item.Text...)
	}
	s := &sharing{toolSetup: *t}
	t.furnish(strings.ReplaceAll(t.folder, "/", "-"), stamp, func() []Item { return s.plan(lock) })
}

func (b *builder) furnish(name string, stamp []byte, items func() []Item) {
	sum := fnv.New64a()
	_, _ = sum.Write(stamp) // it cannot fail
	b.Furnishings = append(b.Furnishings, Furnishing{name, strconv.FormatUint(sum.Sum64(), 36), items})
}

func exists(p string) bool {
	_, err := os.Stat(p)
	return err == nil
}
