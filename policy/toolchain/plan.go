// Package toolchain knows what each development tool needs in the sandbox: the
// variables that point it at the sandbox's cache, and the user's downloads that
// are linked there.
//
// It is not trusted. It changes no rule, reads only what the command may read,
// and writes nothing: package cache applies its seeds, and checks them again.
// It has no compatibility promise.
package toolchain

import (
	"cmp"
	"hash/fnv"
	"path"
	"runtime"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
	"github.com/sbx/sbx/policy/toolconfig"
)

// Seed is what one tool needs in the cache before the command starts.
// Earlier commands wrote the cache, so whoever applies it must follow no
// symlink out of it.
type Seed struct {
	// Name is unique among a policy's seeds, and can be a file's name.
	Name string
	// Stamp changes when the files may have. Until then one application is
	// enough. A seed with no stamp and no name is due now.
	Stamp string
	// Files lists directories and reads files, so it is only called for a new stamp.
	Files func() []SeedFile
}

// SeedFile is a file at Path, which is relative to the policy's CacheDir. At
// most one other field is set; with none, a symlink at Path is removed.
type SeedFile struct {
	Path string
	// Link is the target of a symlink, and Copy a file that the command may
	// read, with no symlink on the way. A link leaves what is at Path in
	// place, and a copy replaces only what is older.
	Link, Copy string
	// Text replaces what is at Path.
	Text string
	// Remove removes a file at Path too.
	Remove bool
}

// setting is a variable for the command. A value that starts with a blank follows the user's own.
type setting struct{ name, value string }

// toolSetup is one row of toolchains on this machine.
type toolSetup struct {
	*planner
	*toolchain
	// own is the tool's directory in the cache, and user the user's, if it exists.
	own  string
	user realpath.Result
	// watched are further paths that a download touches.
	watched []string
}

// Setup is what the toolchains need for one run.
type Setup struct {
	// Seeds are what the caller puts into the cache.
	Seeds []Seed

	policy   *policy.Resolved
	settings []setting
	preload  string // a script for Node
	// commandEnv is the command's environment so far.
	commandEnv hostenv.Env
}

// planner looks at the machine, as far as the command may.
type planner struct {
	*Setup
	*realpath.Cache
	os, home string
	env      hostenv.Env
	goEnv    hostenv.Env
	copies   *toolconfig.Settings
}

func newPlanner(r *policy.Resolved, h resolve.Host) *planner {
	pl := &planner{Setup: &Setup{policy: r}, Cache: realpath.NewCache(64), os: cmp.Or(h.OS, runtime.GOOS), env: h.Env, copies: h.ToolSettings}
	pl.Shortcut(r.Workspace)
	if home := h.Env.Home(); home != "" {
		pl.home = pl.Follow(home).Path
		pl.Shortcut(pl.home)
	}
	return pl
}

// Plan points each tool at its directory, and at the copy of its settings. commandEnv is what passes of h.Env.
func Plan(r *policy.Resolved, h resolve.Host, commandEnv hostenv.Env) *Setup {
	pl := newPlanner(r, h)
	if pl.commandEnv = commandEnv; pl.copies != nil && len(pl.copies.Env) > 0 {
		pl.commandEnv = commandEnv.With(pl.copies.Env...)
	}
	pl.settings = make([]setting, 0, len(toolchains)+len(switches)+4)
	pl.planSwitches()
	t := new(toolSetup)
	for i := range toolchains {
		if tool := &toolchains[i]; tool.dir != "" {
			*t = toolSetup{planner: pl, toolchain: tool, user: pl.userDir(tool)}
			t.plan()
		}
	}
	return pl.Setup
}

// Env returns the command's environment with the tools' settings.
func (s *Setup) Env() hostenv.Env {
	env := s.commandEnv
	entries := make(hostenv.Env, 0, len(s.settings)+1)
	add := func(name, more string) {
		entries = append(entries, name+"="+strings.TrimSpace(cmp.Or(entries.Get(name), env.Get(name))+more))
	}
	for _, setting := range s.settings {
		if strings.HasPrefix(setting.value, " ") {
			add(setting.name, setting.value)
		} else if !s.policy.Policy.Passes(setting.name) {
			entries = append(entries, setting.name+"="+setting.value)
		}
	}
	// Node does not start without a script that it is told to load, and an outer sbx's may be hidden here.
	if outer := toolconfig.OuterScript(env); outer != "" {
		entries = append(entries, "NODE_OPTIONS="+strings.TrimSuffix(env.Get("NODE_OPTIONS"), `--require "`+outer+`"`)+" ")
	}
	if s.preload != "" {
		add("NODE_OPTIONS", ` --require "`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s.preload)+`"`)
	}
	return env.With(entries...)
}

// Installed proposes the paths in which the user keeps downloads, for resolve.Host.
func Installed(r *policy.Resolved, h resolve.Host) (paths []string) {
	pl := newPlanner(r, h)
	for i := range toolchains {
		tool := &toolchains[i]
		for name := range strings.FieldsSeq(tool.installed) {
			if dir := pl.userDirName(tool); dir != "" {
				paths = append(paths, dir+"/"+strings.TrimPrefix(name, "./"))
			}
		}
	}
	return paths
}

func (t *toolSetup) plan() {
	if t.policy.Policy.Passes(t.variable) || t.policy.Policy.Passes(t.synonym) {
		return
	}
	// The user made it writable, by a flag or by keeping it in the workspace.
	granted := t.user.Path != "" && t.policy.MayCreate(t.user.Path+"/-")
	offline := t.used != "" && !t.mayDownload()
	downloaded := offline && t.policy.PersistentCache != "" && t.Follow(t.policy.PersistentCache+"/"+t.used).Exists()
	readsUsers := offline && !downloaded && t.user.IsDir()
	if granted || readsUsers {
		if t.variable != "" && t.env.Get(t.variable) == "" && policy.Within(t.usual, ".cache") {
			t.set(t.variable, t.user.Path) // it would follow XDG_CACHE_HOME
		}
		return
	}
	if t.own = t.policy.CacheDir() + "/" + t.dir; downloaded {
		t.own = t.policy.PersistentCache + "/" + t.dir // read-only reads what other runs have downloaded
	}
	if t.variable != "" {
		t.set(t.variable, t.own)
	}
	if t.synonym != "" && t.env.Get(t.synonym) != "" {
		t.set(t.synonym, t.own)
	}
	if t.adjust != nil {
		t.adjust(t)
	}
	// A scratch directory would have to be seeded at every start.
	if t.policy.Cache != "" && t.user.IsDir() {
		t.planSharing()
	}
}

func (pl *planner) set(name, value string) { pl.settings = append(pl.settings, setting{name, value}) }

func (pl *planner) mayDownload() bool {
	p := &pl.policy.Policy
	return p.Net || p.AllowLocalhost || p.Ask || len(p.ProxiedHosts())+len(p.AllowPorts) > 0
}

// userDir finds the directory that the tool would use outside. Its path is empty if that is not known.
func (pl *planner) userDir(tool *toolchain) realpath.Result {
	if dir := pl.userDirName(tool); path.IsAbs(dir) {
		return pl.Follow(dir)
	}
	return realpath.Result{}
}

func (pl *planner) userDirName(tool *toolchain) string {
	switch dir := cmp.Or(pl.env.Get(tool.variable), pl.env.Get(tool.synonym), pl.movedBySettings(tool.moved)); {
	case tool.locate != nil:
		return tool.locate(pl)
	case dir != "" || tool.usual == "":
		return dir
	case tool.macUsual != "" && pl.os == "darwin":
		return pl.inHome(tool.macUsual)
	}
	return pl.inHome(tool.usual)
}

func (pl *planner) inHome(p string) string { return pl.env.InHome(pl.home, p) }

// lockFile returns the first of the row's that the workspace has.
func (t *toolSetup) lockFile() (at realpath.Result) {
	for name := range strings.FieldsSeq(t.lock) {
		if at = t.Follow(t.policy.Workspace + "/" + name); at.IsFile() {
			break
		}
	}
	return at
}

// planSharing costs a few lstat calls. The rest waits until the stamp is found to be new.
func (t *toolSetup) planSharing() {
	lock := t.lockFile()
	if len(t.link) == 0 && (!lock.IsFile() || t.locked == nil) {
		return
	}
	stamp := strconv.AppendInt([]byte(t.user.Path), realpath.Lstat(t.user.Path).Modified, 36)
	stamp = strconv.AppendInt(stamp, lock.Modified, 36)
	for _, name := range t.changes {
		stamp = strconv.AppendInt(stamp, realpath.Lstat(t.user.Path+"/"+name).Modified, 36)
	}
	for _, p := range t.watched {
		stamp = strconv.AppendInt(stamp, realpath.Lstat(p).Modified, 36)
	}
	s := &sharing{toolSetup: *t}
	t.seed(strings.ReplaceAll(t.dir, "/", "-"), stamp, func() []SeedFile { return s.plan(lock) })
}

func (pl *planner) seed(name string, stamp []byte, files func() []SeedFile) {
	sum := fnv.New64a()
	_, _ = sum.Write(stamp) // it cannot fail
	pl.Seeds = append(pl.Seeds, Seed{name, strconv.FormatUint(sum.Sum64(), 36), files})
}
