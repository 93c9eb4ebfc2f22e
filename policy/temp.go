package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"path"
	"slices"
)

const sharedMemory = "/dev/shm"

// maxMacScratch leaves room for a socket's name: its whole path has 104 bytes,
// and a scratch folder in a Mac's usual TMPDIR would take 90.
const maxMacScratch = 64

// addTemp grants the temp folders, the cache and, if needed, the scratch folder.
func (b *builder) addTemp() error {
	p := b.Policy
	hasShm := b.host.OS == "linux" && b.trace(sharedMemory).isDir()
	if p.Name() == ReadOnly {
		if hasShm {
			b.SharedMemory = b.trace(sharedMemory).path
		}
		b.keptCache = b.cacheName()
		return b.addScratch(true)
	}
	if hasShm {
		b.addShared(b.trace(sharedMemory))
	}
	slashTmp := b.trace("/tmp")
	hasTmp := !p.ExcludeSlashTmp && slashTmp.isDir()
	if hasTmp {
		b.addShared(slashTmp)
	}
	if name := b.env.get("TMPDIR"); name != "" {
		at := b.trace(name)
		if !p.ExcludeTmpdir && path.IsAbs(name) && b.fitForTemp(at) {
			b.grants = append(b.grants, grant{name, at})
			b.addShared(at)
			hasTmp = true
		} else if hasTmp {
			b.temp = "/tmp"
		}
	}
	// Seatbelt knows the command's own sockets only by their folder. A host that
	// cannot make one names none.
	private := !hasTmp || b.host.OS == "darwin" && b.host.Scratch != "" && !p.passes("TMPDIR")
	if !b.addCache() || private || len(p.Credentials) > 0 { // their certificates end with the run
		return b.addScratch(private)
	}
	return nil
}

// fitForTemp keeps a careless TMPDIR from opening the home folder or a secret.
func (b *builder) fitForTemp(at trail) bool {
	isHome := slices.ContainsFunc(b.homes, func(home string) bool {
		return at.path == home || at.path == path.Dir(home) && !isSticky(at)
	})
	return at.isDir() && at.path != "/" && !isHome && !b.isKernelPath(at.path) && !b.isDevice(at.path) && !b.guarded(at.path, "/")
}

func isSticky(at trail) bool { return at.mode&fs.ModeSticky != 0 }

// addShared grants a temp folder, but not a home folder that happens to lie in it.
func (b *builder) addShared(at trail) {
	if !slices.Contains(b.roots, at.path) {
		b.add(Rule{Effect: Writable, Source: FromTemp, Path: at.path, Why: "a temp folder"})
	}
	for _, home := range b.homes {
		if home != at.path && Within(home, at.path) && !b.Policy.Waives(Protect) {
			b.add(Rule{Effect: Protected, Path: home, Why: "outside the writable paths"})
		}
	}
}

const cacheNameBytes = 12

// IsCacheName reports whether an entry of [CacheRoot] is a workspace's cache.
func IsCacheName(name string) bool {
	sum, err := hex.DecodeString(name)
	return err == nil && len(sum) == cacheNameBytes
}

// cacheName is where this workspace's cache belongs, or "" if there can be none.
func (b *builder) cacheName() string {
	base := b.ownFolder("XDG_CACHE_HOME", ".cache")
	if base == "" || b.host.NoCache {
		return ""
	}
	sum := sha256.Sum256([]byte(b.Workspace + "\x00" + b.Policy.CacheKey))
	return base + "/" + hex.EncodeToString(sum[:cacheNameBytes])
}

// addCache grants this workspace's own cache, and reports whether there is one.
func (b *builder) addCache() bool {
	dir := b.cacheName()
	at := b.trace(dir)
	if dir == "" || Within(at.path, b.Workspace) {
		return false
	}
	b.grants = append(b.grants, grant{dir, at})
	b.Cache, b.keptCache = at.path, at.path
	b.add(Rule{Effect: Writable, Source: FromTemp, Path: at.path, Why: "the sandbox's cache"})
	return true
}

func (b *builder) addScratch(asTemp bool) error {
	if !path.IsAbs(b.host.Scratch) {
		return invalid("this policy needs a scratch folder, and none was named")
	}
	b.Scratch = b.trace(b.host.Scratch).path
	if b.host.OS == "darwin" && len(b.Scratch) > maxMacScratch {
		if tmp := b.trace("/tmp"); tmp.isDir() && !Within(tmp.path, b.Workspace) {
			b.Scratch = tmp.path + "/" + path.Base(b.Scratch)
		}
	}
	if asTemp {
		b.temp = b.Scratch
	}
	b.add(Rule{Effect: Writable, Source: FromTemp, Path: b.Scratch, Why: "the scratch folder"})
	return nil
}
