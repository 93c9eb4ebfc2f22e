package policy

import (
	"cmp"
	"fmt"
	"maps"
	"os/user"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/internal/gitconfig"
)

// Host is what Resolve needs to know about a run.
type Host struct {
	// OS is a value of runtime.GOOS. Empty means this system.
	OS string
	// Workspace is an absolute path.
	Workspace string
	// Env is the environment that the helper got.
	Env []string
	// Self is the path of sbx's own binary, if there is one.
	Self string
	// Scratch is a private folder for this run. It need not exist yet, and
	// the caller has to make it only if Resolved.Scratch is set.
	Scratch string
	// NoCache puts the caches in Scratch, for a home that is not writable.
	NoCache bool
}

// Resolved is a Policy bound to one machine and one workspace. It must not be changed.
type Resolved struct {
	Policy    Policy
	Workspace string
	// Rules are in rising rank: of those that cover a path and speak to the
	// act, the last decides. Where none does, reading alone is allowed.
	Rules []Rule
	// Folders are those at the workspace's top at the start, if it was listed.
	Folders []string
	// GitHashes has the length of a hash in each git folder that AllowGit has
	// opened, by case-folded path.
	GitHashes map[string]int
	// Sockets are the unix sockets that the policy names.
	Sockets []string
	// Scratch is a folder that ends with the run, and Cache one that outlives
	// it. The caller makes each that is set.
	Scratch, Cache string
	// SharedMemory, if set, is a folder in which the command may make entries
	// that end with the run, and change those alone.
	SharedMemory string
	// Furnishings are what the caller puts into the cache folder.
	Furnishings []Furnishing

	sight    sight
	settings []setting
	preload  string // a script for Node, if it has been furnished
	hosts    []hostRule
	env      environ
	home     string
	temp     string // what TMPDIR becomes, if it changes
}

// builder gathers the rules of a Resolved.
type builder struct {
	*Resolved
	tracer
	host  Host
	homes []string
	// grants are checked for planted links once all rules are known.
	grants []grant
	// roots are the writable paths, but for devices.
	roots []string
	// hiddenLinks are the symlinks on the way to hidden paths.
	hiddenLinks []string
	// protected holds the default protected paths, and seen the working
	// trees whose repository has been read.
	protected, seen map[string]bool
	// kept are the default protected paths, in the order found.
	kept         []Rule
	repositories []repository
	configs      map[string][]gitconfig.Setting
	// keptCache is the workspace's cache, even if this run cannot write it.
	keptCache string
	goEnv     environ
	gitReads  int
}

type grant struct {
	name string
	trail
}

func newBuilder(p Policy, h Host) (*builder, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	h.OS = cmp.Or(h.OS, runtime.GOOS)
	b := &builder{
		Resolved: &Resolved{Policy: p, env: h.Env},
		tracer:   tracer{}, host: h, protected: map[string]bool{}, seen: map[string]bool{},
		configs: map[string][]gitconfig.Setting{},
	}
	b.findHomes()
	return b, b.findWorkspace()
}

func (b *builder) findHomes() {
	// The account's own home holds secrets even while $HOME points elsewhere.
	homes := []string{b.env.get("HOME")}
	if u, err := user.Current(); err == nil {
		homes = append(homes, u.HomeDir)
	}
	for _, home := range homes {
		if !path.IsAbs(home) {
			continue
		}
		if at := b.trace(home); !slices.Contains(b.homes, at.path) && (len(b.homes) == 0 || !at.absent()) {
			b.homes = append(b.homes, at.path)
		}
	}
	if len(b.homes) > 0 {
		b.home = b.homes[0]
	}
}

// Check reports what is wrong with p or the workspace, at a small part of the
// cost of Resolve. Resolve can still find faults that Check does not.
func Check(p Policy, h Host) error {
	_, err := newBuilder(p, h)
	return err
}

// Resolve binds a confining policy to this machine. It lists the top of each
// writable folder and reads git's settings; it never walks a tree.
func Resolve(p Policy, h Host) (*Resolved, error) {
	b, err := newBuilder(p, h)
	if err != nil {
		return nil, err
	}
	if !p.Confines() {
		return nil, invalid("%s has no rules to resolve", p.Mode)
	}
	if b.hosts, err = parseHosts(p.ProxiedHosts()); err != nil {
		return nil, err
	}
	// Room for the usual run: fresh memory is much of what Resolve costs.
	b.Rules = make([]Rule, 0, 40+100*len(b.homes)+len(p.Read)+len(p.Write)+len(p.DenyRead)+len(p.DenyWrite))
	seen := b.tracer
	b.tracer = make(tracer, 200)
	maps.Copy(b.tracer, seen)
	b.sight.nodes = b.tracer
	b.hideDefaults()
	for _, step := range []func() error{b.addUserRules, b.addWorkspace, b.addTemp, b.addBookkeeping, b.protectDefaults, b.hideHome} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if err := b.checkRoots(); err != nil {
		return nil, err
	}
	b.addDevices()
	b.order()
	if err := b.addMountAliases(); err != nil {
		return nil, err
	}
	b.planToolchains()
	return b.Resolved, b.checkGrants()
}

func (b *builder) add(rule Rule) {
	rule.folded = Fold(rule.Path)
	b.Rules = append(b.Rules, rule)
	if rule.Effect == Writable && rule.Source != FromDevices {
		b.roots = append(b.roots, rule.Path)
	}
}

func (b *builder) order() {
	// There are few ranks, so counting them tells where each rule belongs.
	places, highest := make([]int32, len(b.Rules)), 0
	for i := range b.Rules {
		if rank := b.Rules[i].rank(); rank == globRank {
			places[i] = -1
		} else {
			places[i], highest = int32(rank), max(highest, rank)
		}
	}
	next := make([]int32, highest+3)
	for i, rank := range places {
		if rank < 0 {
			places[i] = int32(highest + 1)
		}
		next[places[i]+1]++
	}
	for rank := range highest + 1 {
		next[rank+1] += next[rank]
	}
	for i, rank := range places {
		places[i] = next[rank]
		next[rank]++
	}
	for i := range places {
		for to := places[i]; int(to) != i; to = places[i] {
			b.Rules[i], b.Rules[to] = b.Rules[to], b.Rules[i]
			places[i], places[to] = places[to], to
		}
	}
}

func (b *builder) findWorkspace() error {
	name := b.host.Workspace
	at := b.trace(name)
	if !path.IsAbs(name) || !at.isDir() {
		why := "is not a folder"
		if at.absent() {
			why = "does not exist"
		} else if at.err != nil {
			why = fmt.Sprintf("cannot be reached (%v)", at.err)
		}
		return invalid("workspace %q %s: name an existing folder with --workspace", name, why)
	}
	b.Workspace = at.path
	if b.Policy.Name() != WorkspaceWrite {
		return nil
	}
	b.grants = append(b.grants, grant{name, at})
	if at.path == "/" || b.holdsHome(at.path) {
		return invalid("workspace %q is or holds the home folder, too much to make writable: %s", name, otherWorkspace)
	}
	return nil
}

const otherWorkspace = "name a project's folder with --workspace, or use --policy read-only"

func (b *builder) addWorkspace() error {
	if b.Policy.Name() != WorkspaceWrite {
		return nil
	}
	b.order()
	if d := b.decideRead(b.Workspace); !d.Allowed {
		return invalid("workspace %q is inside the hidden path %q: %s", b.Workspace, d.Rule.Path, otherWorkspace)
	}
	if b.isKernelPath(b.Workspace) || b.isDevice(b.Workspace) {
		return invalid("workspace %q belongs to the kernel: %s", b.Workspace, otherWorkspace)
	}
	b.add(Rule{Effect: Writable, Source: FromWorkspace, Path: b.Workspace, Why: "the workspace"})
	return nil
}

func (b *builder) isKernelPath(p string) bool { return withinAny(p, kernelFolders) }

func (b *builder) isDevice(p string) bool { return Within(p, "/dev") && !Within(p, sharedMemory) }

func (b *builder) addUserRules() error {
	p := b.Policy
	for _, list := range []struct {
		flag   string
		effect Effect
		texts  []string
	}{
		{"--read", Readable, p.Read},
		{"--write", Writable, p.Write},
		{"--deny-write", Protected, p.DenyWrite},
		{"--deny-read", Hidden, p.DenyRead},
	} {
		first := len(b.Rules)
		for _, text := range list.texts {
			pattern, negated := text, false
			if list.effect.Denies() {
				pattern, negated = strings.CutPrefix(text, "!")
			}
			at, glob, err := b.locate(pattern)
			if err != nil {
				return err
			}
			rule := Rule{Effect: list.effect, Source: FromUser, Path: at.path, Glob: glob, Why: list.flag + " " + text}
			rule.Absent, rule.File = at.absent(), at.err == nil && !at.isDir()
			if list.effect == Writable {
				rule.Existing = b.folderAbove(at.path)
			}
			switch {
			case negated:
				for i := first; i < len(b.Rules); i++ {
					if earlier := &b.Rules[i]; earlier.Glob != "" {
						earlier.Except = append(earlier.Except, Rule{Path: at.path, Glob: glob})
					}
				}
				continue
			case list.effect.Denies():
				if spelled := spellClasses(glob); spelled != "" {
					twin := rule
					twin.Glob = spelled
					b.add(twin)
				}
				if glob != "" && !strings.ContainsAny(pattern, "*?") {
					// app/[id] may be meant as written, and not be there yet.
					literal := b.trace(absolute(pattern, b.Workspace, b.home))
					b.add(Rule{Effect: list.effect, Source: FromUser, Path: literal.path, Why: rule.Why, Absent: true})
				}
				for _, link := range at.links {
					if b.inRoot(link) || Within(link, b.Workspace) {
						b.add(Rule{Effect: Protected, Source: FromUser, Path: link, Why: rule.Why})
					}
				}
			case list.effect == Writable && b.isKernelPath(at.path):
				return invalid("%q belongs to the kernel and is never writable: drop it, or use --policy full-access", text)
			default:
				b.grants = append(b.grants, grant{text, at})
			}
			b.add(rule)
		}
	}
	for _, text := range p.AllowSockets {
		if !strings.HasPrefix(text, "@") {
			at := b.trace(absolute(text, b.Workspace, b.home))
			if at.absent() && (strings.ContainsAny(text, "*?") || b.badTilde(text)) {
				return invalid("cannot expand the socket %q: give its full path, or its folder's", text)
			}
			b.grants = append(b.grants, grant{text, at})
			text = at.path
		}
		b.Sockets = append(b.Sockets, text)
	}
	return nil
}

// folderAbove returns the nearest folder above p that exists.
func (b *builder) folderAbove(p string) string {
	for p = path.Dir(p); !b.trace(p).isDir(); {
		p = path.Dir(p)
	}
	return p
}

// checkRoots refuses to write outside the folders that the user's own file lists.
func (b *builder) checkRoots() error {
	if len(b.Policy.Roots) == 0 {
		return nil
	}
	paths := []string{b.Workspace}
	for _, rule := range b.Rules {
		if rule.Effect == Writable && rule.Source == FromUser {
			paths = append(paths, rule.Path)
		}
	}
	for _, p := range paths {
		if !slices.ContainsFunc(b.Policy.Roots, func(root string) bool { return Within(p, b.trace(absolute(root, "/", b.home)).path) }) {
			return invalid("%q is not under a folder that roots lists in your config: work in one of those, or add it there", p)
		}
	}
	return nil
}

// inRoot reports whether p lies in a writable path that is known so far.
func (b *builder) inRoot(p string) bool {
	folded := Fold(p)
	return slices.ContainsFunc(b.roots, func(root string) bool { return Within(folded, Fold(root)) })
}

// checkGrants refuses a grant that follows a symlink which an earlier run could
// have planted, unless the link gains nothing.
func (b *builder) checkGrants() error {
	// An earlier run may have had a wider policy than this one.
	roots := slices.Concat(b.roots, []string{b.trace("/tmp").path, sharedMemory})
	if b.Workspace != "/" && !b.holdsHome(b.Workspace) {
		roots = append(roots, b.Workspace)
	}
	for _, g := range b.grants {
		for _, link := range g.links {
			for _, root := range roots {
				if Within(link, root) && (!Within(g.path, root) || b.guarded(g.path, root)) {
					return invalid("%q follows the symlink %q, which a sandboxed command could have made: if you trust it, name %q itself", g.name, link, g.path)
				}
			}
		}
	}
	return nil
}

// guarded reports whether a rule inside root denies p.
func (b *builder) guarded(p, root string) bool {
	return b.deniedByAny(p, func(rule Rule) bool { return Within(rule.Path, root) })
}
