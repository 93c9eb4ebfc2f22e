package resolve

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// maxMacScratch leaves room for a socket's name: its whole path has 104 bytes,
// and a scratch directory in a Mac's usual TMPDIR would take 90.
const maxMacScratch = 64

// addTemp grants the temp directories, the cache and, if needed, the scratch directory.
func addTemp(m *machine, d *draft) error {
	p := d.Policy
	hasShm := m.OS == "linux" && m.Follow(policy.SharedMemoryDir).IsDir()
	if p.Name() == policy.ReadOnly {
		if hasShm {
			d.SharedMemory = m.Follow(policy.SharedMemoryDir).Path
		}
		d.PersistentCache = cacheName(m, d)
		return addScratch(m, d, true)
	}
	if hasShm {
		addShared(m, d, m.Follow(policy.SharedMemoryDir))
	}
	slashTmp := m.Follow("/tmp")
	hasTmp := !p.ExcludeSlashTmp && slashTmp.IsDir()
	if hasTmp {
		addShared(m, d, slashTmp)
	}
	if name := m.Env.Get("TMPDIR"); name != "" {
		at := m.Follow(name)
		if !p.ExcludeTmpdir && path.IsAbs(name) && fitForTemp(m, d, at) {
			d.noteGrant(name, at)
			addShared(m, d, at)
			hasTmp = true
		} else if hasTmp {
			d.Temp = "/tmp"
		}
	}
	// Seatbelt knows the command's own sockets only by their directory. A host that
	// cannot make one names none.
	forSeatbelt := m.OS == "darwin" && m.Scratch != "" && !p.Passes("TMPDIR")
	private := !hasTmp || forSeatbelt
	if !addCache(m, d) || private || len(p.Credentials) > 0 { // their certificates end with the run
		return addScratch(m, d, private)
	}
	return nil
}

// fitForTemp keeps a careless TMPDIR from opening the home directory or a secret.
func fitForTemp(m *machine, d *draft, at realpath.Result) bool {
	isHome := slices.ContainsFunc(m.homes, func(home string) bool {
		return at.Path == home || at.Path == path.Dir(home) && !at.IsSticky()
	})
	isSystem := at.Path == "/" || policy.IsKernelPath(at.Path) || policy.IsDevicePath(at.Path)
	return at.IsDir() && !isHome && !isSystem && !d.deniedInside(at.Path, "/")
}

// addShared grants a temp directory, but not a home directory that happens to lie in it.
func addShared(m *machine, d *draft, at realpath.Result) {
	if !slices.Contains(d.writable, at.Path) {
		d.add(policy.Rule{Effect: policy.Writable, Source: policy.FromTemp, Path: at.Path, Why: policy.InTempDir.Reason()})
	}
	for _, home := range m.homes {
		if home != at.Path && policy.Within(home, at.Path) && !d.Policy.Waives(policy.Protect) {
			d.add(policy.Rule{Effect: policy.Protected, Path: home, Why: policy.NotWritable.Reason()})
		}
	}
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
	d.Cache, d.PersistentCache = at.Path, at.Path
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
