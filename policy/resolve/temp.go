package resolve

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// maxMacScratch leaves room for a socket's name: its whole path has 104 bytes,
// and a scratch directory in a Mac's usual TMPDIR would take 90.
const maxMacScratch = 64

// addTemp grants the temp directories, the cache and, if needed, the scratch directory.
func addTemp(m *machine, d *draft) error {
	p, shm := d.Policy, m.Follow(policy.SharedMemoryDir)
	hasShm := m.OS == "linux" && shm.IsDir()
	if p.Name() == policy.ReadOnly {
		if hasShm {
			d.SharedMemory = shm.Path
			d.addShared(shm.Path)
		}
		d.PersistentCache = cacheName(m, d)
		return addScratch(m, d, true)
	}
	hasCache := addCache(m, d)
	if hasShm {
		addTempDir(m, d, shm.Path, false)
	}
	if slashTmp := m.Follow("/tmp"); !p.ExcludeSlashTmp && slashTmp.IsDir() {
		addTempDir(m, d, slashTmp.Path, false)
		// .NET keeps every user's named mutexes here, whatever TMPDIR says, and does not start without one.
		if locks := slashTmp.Path + "/.dotnet"; m.Lstat(locks).IsDir() {
			addTempDir(m, d, locks, true)
		}
	}
	// A session names its scratch directory as TMPDIR.
	inSession := m.Scratch != "" && m.Env.Get("TMPDIR") == m.Scratch
	hasTemp := !inSession && (addCallersTemp(m, d) || addKeptTemp(m, d))
	if !hasCache || !hasTemp || len(p.Credentials) > 0 { // their certificates end with the run
		return addScratch(m, d, !hasTemp)
	}
	return nil
}

// callersTemp returns the TMPDIR that sbx got, if it may be granted.
func callersTemp(m *machine, d *draft) (at realpath.Result, ok bool) {
	name := m.Env.Get("TMPDIR")
	if d.Policy.ExcludeTmpdir || !path.IsAbs(name) {
		return at, false
	}
	at = m.Follow(name)
	return at, fitForTemp(m, d, at)
}

// addCallersTemp shares the caller's TMPDIR, where mktemp(1) outside puts its files. It
// reports whether that stays the command's TMPDIR, and so is granted whole.
func addCallersTemp(m *machine, d *draft) bool {
	at, ok := callersTemp(m, d)
	if !ok {
		return false
	}
	d.noteGrant(m.Env.Get("TMPDIR"), at)
	whole := d.Policy.Passes("TMPDIR")
	addTempDir(m, d, at.Path, whole)
	return whole
}

// keptTempDigits are few, since a socket's whole path has 108 bytes.
const keptTempDigits = 12

// KeptTemp returns the temp directory that goes with a cache, under the directory temp.
func KeptTemp(temp, cache string) string {
	return keptTemps(temp) + "/" + path.Base(cache)[:keptTempDigits]
}

func keptTemps(temp string) string { return temp + "/sbx-" + strconv.Itoa(os.Geteuid()) }

// TempRecord returns the record of shared entries that goes with a cache. It lies
// beside the cache, where commands cannot write.
func TempRecord(cache string) string { return cache + ".entries" }

// addKeptTemp makes a directory of the workspace's own the command's TMPDIR, and
// reports whether there is one. There is none for Seatbelt, which knows the command's
// own sockets only by their directory: no other run may share that.
func addKeptTemp(m *machine, d *draft) bool {
	if m.OS == "darwin" {
		return m.Scratch == "" // a host that cannot make a scratch directory names none
	}
	temp, ok := m.Follow("/tmp"), !d.Policy.ExcludeSlashTmp
	if m.Nested {
		temp, ok = callersTemp(m, d) // the outer sbx keeps the one in /tmp closed
	}
	if !ok || m.NoTemp || d.Cache == "" {
		return false
	}
	at := m.Follow(KeptTemp(temp.Path, cacheName(m, d)))
	if !temp.IsDir() || len(at.Links) > 0 || policy.Within(at.Path, d.Workspace) {
		return false
	}
	d.KeptTemp, d.Temp = at.Path, at.Path
	d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromTemp, Path: at.Path, Why: policy.InTempDir.Reason()})
	return true
}

// fitForTemp keeps a careless TMPDIR from opening the home directory or a secret.
func fitForTemp(m *machine, d *draft, at realpath.Result) bool {
	isHome := slices.ContainsFunc(m.homes, func(home string) bool {
		return at.Path == home || at.Path == path.Dir(home) && !at.IsSticky()
	})
	isSystem := at.Path == "/" || policy.IsKernelPath(at.Path) || policy.IsDevicePath(at.Path)
	return at.IsDir() && !isHome && !isSystem && !d.deniedInside(at.Path, "/")
}

// addTempDir grants a temp directory that other programs use, but not a home directory
// that happens to lie in it. Unless it is granted whole, their entries stay as they are.
func addTempDir(m *machine, d *draft, dir string, whole bool) {
	// Seatbelt cannot tell who made an entry.
	whole = whole || m.OS == "darwin"
	rule := d.grantOf(dir)
	switch {
	case rule != nil && rule.Source == policy.FromUser:
		rule.Source = policy.FromTemp // what lies at its top is no project's
	case rule != nil:
		rule.Shared = rule.Shared && !whole
		d.SharedDirs = slices.DeleteFunc(d.SharedDirs, func(shared string) bool { return shared == dir && whole })
		return
	case whole:
		d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromTemp, Path: dir, Why: policy.InTempDir.Reason()})
	case d.inWholeGrant(dir):
		return
	default:
		d.addShared(dir)
		// Whoever made this directory would own every workspace's TMPDIR.
		if holdsOuterTemp := m.Nested && policy.Within(m.Env.Get("TMPDIR"), keptTemps(dir)); !holdsOuterTemp {
			d.add(policy.Rule{Effect: policy.Protected, Path: keptTemps(dir), Why: policy.OwnFile.Reason()})
		}
	}
	for _, home := range m.homes {
		if home != dir && policy.Within(home, dir) && !d.Policy.Waives(policy.Protect) {
			d.add(policy.Rule{Effect: policy.Protected, Path: home, Why: policy.NotWritable.Reason()})
		}
	}
}

func (d *draft) addShared(dir string) {
	d.SharedDirs = append(d.SharedDirs, dir)
	d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromTemp, Shared: true, Path: dir, Why: policy.InSharedTemp.Reason()})
}

// grantOf returns the rule that makes exactly dir writable, or nil.
func (d *draft) grantOf(dir string) *policy.Rule {
	for i := range d.Rules {
		if rule := &d.Rules[i]; rule.Effect == policy.Writable && rule.Glob == "" && rule.Path == dir {
			return rule
		}
	}
	return nil
}

// inWholeGrant reports whether dir lies in a writable path other than a shared temp directory.
func (d *draft) inWholeGrant(dir string) bool {
	return slices.ContainsFunc(d.Rules, func(rule policy.Rule) bool {
		whole := rule.Effect == policy.Writable && rule.Glob == "" && !rule.Shared
		return whole && policy.Within(dir, rule.Path)
	})
}

const cacheNameBytes = 12

// IsCacheName reports whether an entry of sbx's cache directory is a workspace's cache.
func IsCacheName(name string) bool {
	sum, err := hex.DecodeString(name)
	return err == nil && len(sum) == cacheNameBytes
}

// cacheName is where this workspace's cache belongs, or "" if there can be none.
func cacheName(m *machine, d *draft) string {
	// $HOME is the user's word, even if it is a symlink in a writable directory.
	base := m.Env.With("HOME=" + m.home).Own(hostenv.Cache)
	if base == "" || m.NoCache {
		return ""
	}
	sum := sha256.Sum256([]byte(d.Workspace + "\x00" + d.Policy.CacheKey))
	return base + "/" + hex.EncodeToString(sum[:cacheNameBytes])
}

// addCache grants this workspace's own cache, and reports whether there is one.
func addCache(m *machine, d *draft) bool {
	dir := cacheName(m, d)
	at := m.Follow(dir)
	if dir == "" || policy.Within(at.Path, d.Workspace) {
		return false
	}
	d.noteGrant(dir, at)
	d.Cache, d.PersistentCache, d.TempRecord = at.Path, at.Path, TempRecord(at.Path)
	d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromTemp, Path: at.Path, Why: policy.InCache.Reason()})
	return true
}

func addScratch(m *machine, d *draft, asTemp bool) error {
	if !path.IsAbs(m.Scratch) {
		return policy.Invalid("this policy needs a scratch folder, and none was named")
	}
	d.Scratch = m.Follow(m.Scratch).Path
	if m.OS == "darwin" && len(d.Scratch) > maxMacScratch {
		if tmp := m.Follow("/tmp"); tmp.IsDir() && !policy.Within(tmp.Path, d.Workspace) {
			d.Scratch = tmp.Path + "/" + path.Base(d.Scratch)
		}
	}
	if asTemp {
		d.Temp = d.Scratch
	}
	d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromTemp, Path: d.Scratch, Why: policy.InScratch.Reason()})
	return nil
}
