// Package toolconfig separates the settings of development tools from the secrets
// in the same files. A tool gets a copy with the settings, and the proxy gets the
// logins to the hosts that the policy allows.
//
// It errs towards withholding. A copy is written anew from what was understood, so
// comments and unknown syntax are lost, and a value is kept only if neither its name
// nor its look marks a secret. A short password under an innocent name in a tool's own
// settings cannot be told from a setting.
//
// It writes nothing, and has no compatibility promise.
package toolconfig

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// Bounds on what is read. A longer settings file is withheld whole.
const (
	maxFile   = 256 << 10
	maxBundle = 16 << 20
	maxCopies = 200
	// maxNesting bounds the groups above a setting.
	maxNesting = 32
)

// Settings is what one run gets of the user's settings files.
type Settings struct {
	// Dir is where the copies belong. Its name follows from them, so it is written once.
	Dir    string
	Copies []Copy
	// Env leads the tools to the copies, and has placeholders for the logins in URLs.
	Env hostenv.Env
	// Hidden are the originals that hold a secret, or might.
	Hidden []realpath.Result
	// Denied is set if the policy denies reading one of the files, and so earlier copies of it.
	Denied bool

	Logins []Login
	// Authorities are the certificates, in PEM, that the settings trust.
	Authorities string
	// Needs are the variables that logins come from.
	Needs []string

	// kept is what the copies hold, by name.
	kept map[string]*node
}

// Text returns the copy with this name. Nil Settings have none.
func (s *Settings) Text(name string) (text string, ok bool) {
	if s == nil {
		return "", false
	}
	i := slices.IndexFunc(s.Copies, func(c Copy) bool { return c.Name == name && c.Link == "" })
	if i < 0 {
		return "", false
	}
	return s.Copies[i].Text, true
}

// Value returns a setting of the copy with this name, or "".
func (s *Settings) Value(name string, keys ...string) string {
	if s == nil {
		return ""
	}
	return s.kept[name].get(keys...)
}

// Copy is a file in Settings.Dir, or with Link set, a symlink.
type Copy struct{ Name, Text, Link string }

// Login is a secret that the proxy puts in place of its placeholder, in requests to one host.
type Login struct {
	Host               string
	Port               uint16
	Placeholder, Value string
	// Bearer is set on a token that is also for requests beneath Path that come with no login,
	// since Deno and Corepack cannot be led to a copy. Path has no / in front.
	Bearer bool
	Path   string
}

// dirMark stands for Settings.Dir until that is known.
const dirMark = "/sbx-settings-directory"

// planner looks at the machine.
type planner struct {
	*Settings
	policy *policy.Resolved
	env    hostenv.Env
	home   string
	lacks  func(dir, path string) bool
	*realpath.Cache
	// originals are the files so far, by the name of their copy.
	originals map[string]*node
	// placeholders counts them.
	placeholders int
	// noLogins is set where the proxy cannot hold a secret.
	noLogins bool
	// intercepts is set if the proxy ends TLS for some host.
	intercepts bool
	sorted     bool
}

// Host is what Plan needs to know about a run.
type Host struct {
	// OS is a value of runtime.GOOS.
	OS    string
	Env   hostenv.Env
	Paths *realpath.Cache
	// Lacks, if set, reports a path that is sure not to be in a directory. It spares system calls.
	Lacks func(dir, path string) bool
	// Parent returns the directory in which Settings.Dir will lie.
	Parent func() string
}

// Plan reads the user's files. r has the user's own rules and the grants, which Plan may sort.
func Plan(r *policy.Resolved, h Host) *Settings {
	pl := planner{policy: r, env: h.Env, Cache: h.Paths, lacks: h.Lacks, intercepts: len(r.Policy.Credentials) > 0}
	// Only on Linux can the proxy tell the command from other local programs.
	pl.noLogins = h.OS != "linux"
	if home := h.Env.Home(); home != "" {
		pl.home = h.Paths.Follow(home).Path
	}
	// Whether an authority stays in its file depends on logins that may come later.
	if pl.plan(); !pl.intercepts && len(pl.Logins) > 0 && pl.Authorities != "" {
		pl.intercepts = true
		pl.plan()
	}
	if len(pl.Copies) > 0 {
		pl.place(h.Parent())
	}
	if pl.intercepts || len(pl.Logins) > 0 {
		pl.planOtherAuthorities()
	}
	return pl.Settings
}

// Variables returns the entries of env that a helper needs for the logins under p.
func Variables(p policy.Policy, env hostenv.Env) (entries []string) {
	r, err := policy.NewResolved(p)
	offline := !p.UsesProxy() && !p.Net
	if err != nil || !p.Confines() || offline {
		return nil
	}
	r.Workspace = os.DevNull // it holds no file; the helper knows the real one
	h := Host{OS: runtime.GOOS, Env: env, Paths: new(realpath.Cache), Parent: func() string { return "" }}
	for _, name := range Plan(r, h).Needs {
		if value := env.Get(name); value != "" {
			entries = append(entries, name+"="+value)
		}
	}
	return entries
}

func (pl *planner) plan() {
	pl.Settings, pl.placeholders = new(Settings), 0
	for i := range files {
		pl.planFile(&files[i])
	}
	if pl.mayDownload() {
		pl.planVariables()
	}
}

func (pl *planner) planFile(f *file) {
	var kept []*node
	var exists, readsOriginal bool
	for _, source := range pl.sources(f) {
		at := pl.Follow(source)
		switch pl.access(at) {
		case direct:
			readsOriginal = true
		case copied:
			kept, exists = append(kept, pl.read(f, source, at, 0)...), true
		case none:
			// The tool would stop at a file that it cannot read.
			exists = exists || at.IsFile()
		}
	}
	if !exists || readsOriginal {
		return
	}
	if pl.kept == nil {
		pl.kept = map[string]*node{}
	}
	pl.kept[f.copy] = &node{children: kept}
	pl.Copies = append(pl.Copies, Copy{Name: f.copy, Text: pl.text(f, kept)})
	for name := range strings.FieldsSeq(f.variables) {
		pl.Env = append(pl.Env, name+"="+dirMark+"/"+f.copy)
	}
}

// sources are the files that the tool would read outside.
func (pl *planner) sources(f *file) (sources []string) {
	for name := range strings.FieldsSeq(f.variables) {
		if named := pl.env.Get(name); path.IsAbs(named) {
			return []string{named}
		} else if named != "" {
			return nil // it depends on the command's directory, or is a word such as "off"
		}
	}
	if outer := OuterScript(pl.env); outer != "" && slices.Contains(YarnFiles(), f.copy) {
		return []string{path.Dir(outer) + "/" + f.copy} // inside another sbx, the original cannot be read
	}
	moved := pl.env.Get(f.base)
	for name := range strings.FieldsSeq(f.paths) {
		if _, rest, _ := strings.Cut(name, "/"); path.IsAbs(moved) {
			sources = append(sources, moved+"/"+rest)
		} else if source := pl.env.InHome(pl.home, name); source != "" && !pl.homeLacks(source) {
			sources = append(sources, source)
		}
	}
	return sources
}

func (pl *planner) homeLacks(source string) bool {
	name, inHome := strings.CutPrefix(source, pl.home+"/")
	return inHome && pl.lacks != nil && pl.lacks(pl.home, name)
}

type access uint8

const (
	none   access = iota // the tool does without the file
	direct               // it reads the original, as far as the policy lets it
	copied
)

func (pl *planner) access(at realpath.Result) access {
	if !at.IsFile() {
		return none
	}
	r := pl.policy
	if !pl.sorted {
		r.Rules.Sort()
		pl.sorted = true
	}
	// A command could have aimed such a link at any secret.
	planted := slices.ContainsFunc(at.Links, func(link string) bool { return policy.Within(link, r.Workspace) || r.MayCreate(link) })
	d := r.Decide(policy.Request{Op: policy.Read, Path: at.Path})
	byUser := d.Rule != nil && d.Rule.Source == policy.FromUser
	switch {
	case byUser && !d.Allowed:
		pl.Denied = true
		return none
	case planted, byUser && d.Rule.Path == at.Path, r.MayCreate(at.Path), d.Allowed && r.Policy.NoDefaultHidden && !r.Policy.ClosesHome():
		return direct
	}
	return copied
}

// read returns what may be kept of a file.
func (pl *planner) read(f *file, source string, at realpath.Result, depth int) []*node {
	d := &document{root: &node{kind: table}}
	text, err := realpath.ReadFile(at.Path, maxFile+1)
	if err != nil || len(text) > maxFile || strings.ContainsRune(text, 0) {
		d.skip()
	} else {
		f.format.read(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff")), d)
	}
	if pl.originals == nil {
		pl.originals = map[string]*node{}
	}
	pl.originals[f.copy] = d.root
	s := &stripper{planner: pl, file: f, source: source, depth: depth, inWorkspace: policy.Within(at.Path, pl.policy.Workspace)}
	kept := s.strip(d.root)
	if s.found || d.unsafe {
		pl.Hidden = append(pl.Hidden, at)
	}
	return kept
}

func (*planner) text(f *file, kept []*node) string {
	var out strings.Builder
	f.format.write(&out, &node{kind: table, children: kept})
	return out.String()
}

// planVariables leaves alone a variable whose host gets no login: package environ withholds its secret.
func (pl *planner) planVariables() {
	for _, group := range urlVariables {
		for name := range strings.FieldsSeq(group.names) {
			value, before := pl.env.Get(name), len(pl.Logins)
			if !strings.Contains(value, "@") || pl.policy.Policy.Passes(name) || pl.policy.Policy.Binds(name) {
				continue
			}
			s := &stripper{planner: pl, file: new(file)}
			if value = scrub(s.logins(value)); len(pl.Logins) > before {
				pl.Env, pl.Needs = append(pl.Env, name+"="+value), append(pl.Needs, name)
			}
		}
	}
}

func (pl *planner) mayDownload() bool { return pl.policy.Policy.UsesProxy() || pl.policy.Policy.Net }

func (pl *planner) mayReach(host string, port uint16) bool {
	return pl.policy.Policy.Ask || pl.policy.Decide(policy.Request{Op: policy.ConnectProxy, Host: host, Port: port}).Allowed
}

func (pl *planner) insideHome(p string) bool { return pl.home != "" && policy.Within(p, pl.home) }

// place names the directory after what it holds.
func (pl *planner) place(parent string) {
	pl.linkConfig()
	pl.addYarnScript()
	const nameBytes = 8
	sum := sha256.New()
	for _, c := range pl.Copies {
		_, _ = sum.Write([]byte(c.Name + "\x00" + c.Link + "\x00" + c.Text + "\x00")) // it cannot fail
	}
	pl.Dir = parent + "/" + hex.EncodeToString(sum.Sum(nil)[:nameBytes])
	for i := range pl.Copies {
		pl.Copies[i].Text = strings.ReplaceAll(pl.Copies[i].Text, dirMark, pl.Dir)
	}
	for i := range pl.Env {
		pl.Env[i] = strings.ReplaceAll(pl.Env[i], dirMark, pl.Dir)
	}
}

// linkConfig completes configDir, if a copy lies there, with links to all else in the
// user's. The policy judges where a link leads, so they open nothing.
func (pl *planner) linkConfig() {
	var dirs, taken []string
	for _, c := range pl.Copies {
		if strings.HasPrefix(c.Name, configDir) {
			dirs, taken = append(dirs, path.Dir(c.Name), path.Clean(configDir)), append(taken, c.Name, path.Dir(c.Name))
		}
	}
	if len(dirs) == 0 {
		return
	}
	pl.Env = append(pl.Env, hostenv.Config.Variable+"="+dirMark+"/"+path.Clean(configDir))
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		users := cmp.Or(pl.env.InHome(pl.home, "."+dir), "/dev/null")
		entries, _ := os.ReadDir(users) // there may be none
		for _, entry := range entries {
			if name := dir + "/" + entry.Name(); !slices.Contains(taken, name) {
				pl.Copies = append(pl.Copies, Copy{Name: name, Link: users + "/" + entry.Name()})
			}
		}
	}
}
