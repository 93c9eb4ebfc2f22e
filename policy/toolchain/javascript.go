package toolchain

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/toolconfig"
)

// pnpmIndex is relative to the store of pnpm 11 and later.
const pnpmIndex = "v11/index.db"

func pnpmStore(pl *planner) string {
	home := pl.inHome(".local/share/pnpm")
	if pl.os == "darwin" {
		home = pl.inHome("Library/pnpm")
	}
	return cmp.Or(pl.env.Get("pnpm_config_store_dir"), pl.movedBySettings("config/pnpm/config.yaml:storeDir config/pnpm/rc:store-dir .npmrc:store-dir"),
		cmp.Or(pl.env.Get("PNPM_HOME"), home)+"/store")
}

// adjustPnpm keeps pnpm on the user's store while it can. node_modules records its store,
// and for another one pnpm empties it, before it knows whether it can fill it again.
func adjustPnpm(t *toolSetup) {
	// Without this variable pnpm takes a lock in /tmp, in a directory that a run outside has made.
	if t.Follow(t.policy.Workspace + "/package.json").IsFile() {
		t.set("XDG_RUNTIME_DIR", cmp.Or(t.policy.Temp, t.policy.CacheDir()))
	}
	if !t.user.IsDir() || !t.lockFile().IsFile() {
		return
	}
	modules := t.policy.Workspace + "/node_modules/.modules.yaml"
	t.watched = []string{modules}
	if t.Lstat(t.user.Path+"/v10").IsDir() || t.Lstat(t.user.Path+"/v3").IsDir() {
		adjustOldPnpm(t)
	}
	if !t.Lstat(t.user.Path + "/" + pnpmIndex).IsFile() {
		return
	}
	// A hard link to the user's store is denied, and one to a symlink would be a symlink.
	t.set("pnpm_config_package_import_method", "clone-or-copy")
	if !t.mayDownload() && t.usersStoreIsCurrent() {
		t.set(t.variable, t.user.Path)
		t.set("pnpm_config_frozen_store", "true")
		t.user = realpath.Result{} // there is nothing to share
	}
}

// usersStoreIsCurrent reports whether the last install took place outside, as far as can be told.
func (t *toolSetup) usersStoreIsCurrent() bool {
	if !t.Follow(t.own + "/" + pnpmIndex).IsFile() {
		return true
	}
	modules := t.readText(t.policy.Workspace + "/node_modules/.modules.yaml")
	return modules != "" && !strings.Contains(modules, t.own)
}

// adjustOldPnpm is for pnpm up to 10, which reads npm's variables. npm warns of those that it does not know.
func adjustOldPnpm(t *toolSetup) {
	t.set("npm_config_package_import_method", "clone-or-copy")
	// pnpm installs anew when the store has changed, but asks first unless it is
	// in CI. Naming the second setting keeps CI from freezing the lock file too.
	if t.env.Get("CI") == "" {
		t.set("npm_config_ci", "true")
		t.set("npm_config_prefer_frozen_lockfile", "true")
	}
}

// sharePnpmPackages links the files of each package that pnpm-lock.yaml names, and copies the index that lists them.
func sharePnpmPackages(s *sharing, lock string) {
	const named = 64 // digits of the digest that start an old index's name
	wanted := map[string]bool{}
	for sum := range digests(lock) {
		wanted[sum[:named]] = true
	}
	shareFile := func(version, sum string) {
		file := version + "/files/" + sum[:2] + "/" + sum[2:]
		s.share(file)
		s.share(file + "-exec")
	}
	for _, index := range slices.Concat(s.glob("v10/index/*/*.json"), s.glob("v3/files/*/*-index.json")) {
		parts := strings.Split(index, "/")
		if name := parts[2] + parts[3]; len(name) < named || !wanted[name[:named]] {
			continue
		}
		s.copy(index)
		for sum := range digests(s.readText(s.user.Path + "/" + index)) {
			shareFile(parts[0], sum)
		}
	}
	// Two databases cannot be merged, so the user's replaces the cache's only if it has served the last install.
	index := s.Follow(s.user.Path + "/" + pnpmIndex)
	if !index.IsFile() || !s.policy.MayRead(index.Path) || !s.usersStoreIsCurrent() {
		return
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		s.files = append(s.files, SeedFile{Path: s.dir + "/" + pnpmIndex + suffix, Remove: true})
	}
	s.copy(pnpmIndex)
	for row := range sqliteRows(index.Path) {
		// A row starts with the archive's digest. It lists its files' digests in MessagePack, as 128 hex digits each.
		const keyBytes, lead, digits = 128, "\xd9\x80", 128
		for sum := range digests(row[:min(len(row), keyBytes)]) {
			for _, rest := range strings.Split(row, lead)[1:] {
				if wanted[sum[:named]] && len(rest) >= digits {
					shareFile(path.Dir(pnpmIndex), rest[:digits])
				}
			}
		}
	}
}

// sharePnpmMetadata is for the checks that pnpm makes on a lock file, for which it would ask the registry.
func sharePnpmMetadata(s *sharing, lock string) {
	s.copy("lockfile-verified.jsonl")
	wanted := packageNames(lock)
	for _, file := range slices.Concat(s.glob("v*/metadata*/*/*.jsonl"), s.glob("v*/metadata*/*/@*/*.jsonl")) {
		if wanted[strings.TrimSuffix(strings.SplitN(file, "/", 4)[3], ".jsonl")] {
			s.share(file)
		}
	}
}

// packageNames returns each NAME@VERSION in a lock file, and each such NAME.
func packageNames(lock string) map[string]bool {
	names := map[string]bool{}
	for word := range strings.FieldsFuncSeq(lock, func(c rune) bool { return strings.ContainsRune(" \t\r\n\"':,()[]", c) }) {
		if at := strings.IndexByte(word[1:], '@'); at >= 0 {
			names[word], names[word[:at+1]] = true, true
		}
	}
	return names
}

func bunCache(pl *planner) string {
	top := pl.inHome(".bun")
	if dir := pl.env.Get("XDG_CACHE_HOME"); dir != "" {
		top = dir + "/.bun"
	}
	return cmp.Or(pl.env.Get("BUN_INSTALL_CACHE_DIR"), pl.movedBySettings("config/.bunfig.toml:install:cache:dir"),
		cmp.Or(pl.env.Get("BUN_INSTALL"), top)+"/install/cache")
}

// shareBunPackages links the packages that bun.lock names. Bun calls one NAME@VERSION@@...,
// with a hash in place of a part of some versions.
func shareBunPackages(s *sharing, lock string) {
	wanted := packageNames(lock)
	for _, entry := range slices.Concat(s.glob("?*@*"), s.glob("@*/*@*")) {
		if name, _, _ := strings.Cut(entry[1:], "@"); wanted[entry[:1]+name] || strings.HasPrefix(entry, "@G") { // @GH@ is from GitHub
			s.share(entry)
		}
	}
}

// adjustDeno names the user's registry, since Deno reads ~/.npmrc and no copy. The proxy adds the token.
func adjustDeno(t *toolSetup) {
	registry := t.copies.Value(".npmrc", "registry")
	if registry == "" || t.env.Get("NPM_CONFIG_REGISTRY")+t.env.Get("npm_config_registry") != "" || !t.lockFile().IsFile() {
		return
	}
	if !strings.Contains(t.readText(t.policy.Workspace+"/.npmrc"), "registry") {
		t.set("NPM_CONFIG_REGISTRY", registry)
	}
}

// shareDenoModules links the user's remote modules, and the npm packages that deno.lock names, or with no lock, all.
// Those lie in npm/REGISTRY/NAME/VERSION, where the registry may have a path.
func shareDenoModules(s *sharing, lock string) {
	s.shareAll("remote/*/*/*")
	wanted, isLock := packageNames(lock), strings.Contains(lock, `"specifiers"`)
	_ = fs.WalkDir(os.DirFS(s.user.Path), "npm", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !s.has(dir+"/registry.json") {
			return nil //nolint:nilerr // what cannot be listed is not shared
		}
		if name := path.Base(dir); !isLock || wanted[name] || wanted[path.Base(path.Dir(dir))+"/"+name] {
			s.shareAll(dir + "/*")
		}
		return fs.SkipDir
	})
}

// adjustYarn loads the script that leads Yarn to the copies of its settings, if it cannot read the originals.
func adjustYarn(t *toolSetup) {
	hidden := func(name string) bool {
		_, copied := t.copies.Text(name)
		return copied && !t.policy.MayRead(t.Follow(t.inHome(name)).Path)
	}
	hasYarn := func(dir string) bool { return path.IsAbs(dir) && t.Lstat(dir+"/yarn").Exists() }
	if !slices.ContainsFunc(toolconfig.YarnFiles(), hidden) {
		return
	}
	inProject := t.lockFile().IsFile() || t.Follow(t.policy.Workspace+"/package.json").IsFile() // npx or Corepack may start it
	if inProject || slices.ContainsFunc(strings.Split(t.env.Get("PATH"), ":"), hasYarn) {
		t.preload = t.copies.Dir + "/" + toolconfig.YarnScript
	}
}

// shareCorepackDefaults copies the versions for projects that pin none. Corepack would ask the registry.
func shareCorepackDefaults(s *sharing, _ string) { s.copy("lastKnownGood.json") }

// adjustYarnBerry has Plug'n'Play keep its archives in the project. It runs them from
// where they lie, and the sandbox's cache can be freed at any time.
func adjustYarnBerry(t *toolSetup) {
	const variable = "YARN_ENABLE_GLOBAL_CACHE"
	if !t.lockFile().IsFile() && !t.Follow(t.policy.Workspace+"/package.json").IsFile() {
		return
	}
	linker := cmp.Or(t.env.Get("YARN_NODE_LINKER"), t.copies.Value(".yarnrc.yml", "nodeLinker"))
	for line := range strings.Lines(t.readText(t.policy.Workspace + "/.yarnrc.yml")) {
		if value, ok := strings.CutPrefix(line, "nodeLinker:"); ok {
			linker = value
		}
	}
	if !strings.Contains(linker, "node-modules") && !strings.Contains(linker, "pnpm") {
		t.set(variable, "false")
	}
}
