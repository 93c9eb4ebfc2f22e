package policy

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// goSetting reads a variable as Go does: from the environment, then from what
// "go env -w" stored.
func (b *builder) goSetting(name string) string {
	if b.goEnv == nil {
		file := b.inHome(".config/go/env")
		if b.host.OS == "darwin" {
			file = b.inHome("Library/Application Support/go/env")
		}
		b.goEnv = strings.Split(b.readText(cmp.Or(b.env.get("GOENV"), file)), "\n")
	}
	return cmp.Or(b.env.get(name), b.goEnv.get(name))
}

func goPath(b *builder) string {
	first, _, _ := strings.Cut(cmp.Or(b.goSetting("GOPATH"), b.inHome("go")), ":")
	return first
}

func goModules(b *builder) string {
	if dir := b.goSetting("GOMODCACHE"); dir != "" {
		return dir
	}
	return goPath(b) + "/pkg/mod"
}

// fileURL reports whether a path can stand in a URL, in XML and in a list as it is.
func fileURL(p string) (string, bool) {
	return "file://" + p, !strings.ContainsAny(p, ",|%#?&<>$ \t\r\n")
}

// adjustGoProxy makes the user's modules a proxy, for those that the top go.sum
// does not name. Beside a network it comes second, or "latest" would be stale.
func adjustGoProxy(t *toolSetup) {
	// Go asks no proxy for a private module, so one that the user fetches later has to be noticed.
	for pattern := range strings.SplitSeq(t.goSetting("GOPRIVATE"), ",") {
		if dir, _, _ := strings.Cut(pattern, "*"); pattern != "" {
			at := t.user.path + "/" + goCase(dir)
			t.watched = append(t.watched, at, path.Dir(at))
		}
	}
	proxies := cmp.Or(t.goSetting("GOPROXY"), "https://proxy.golang.org,direct")
	var files []string
	if url, plain := fileURL(t.user.path + "/cache/download"); plain && t.user.isDir() {
		files = append(files, url)
	}
	// Under read-only, the workspace's cache may hold modules that are not unpacked yet.
	if url, plain := fileURL(t.own + "/cache/download"); plain && !Within(t.own, t.CacheFolder()) {
		files = append(files, url)
		t.set(t.variable, t.CacheFolder()+"/"+t.folder)
	}
	own := strings.Join(files, ",")
	if own == "" || hasLogin(strings.ToUpper(proxies)) {
		return
	}
	// Go looks no further than "direct" or "off".
	last := proxies[strings.LastIndexAny(proxies, ",|")+1:]
	switch first := strings.TrimSuffix(proxies, last); {
	case !t.mayDownload(), proxies == "off":
		t.set("GOPROXY", own+","+proxies)
	case last != "direct" && last != "off":
		t.set("GOPROXY", proxies+"|"+own)
	case first != "":
		t.set("GOPROXY", first[:len(first)-1]+"|"+own+first[len(first)-1:]+last)
	}
}

// adjustCargo links the user's settings, unless cargo finds them anyway above
// the workspace: read twice, their lists of flags would be doubled.
func adjustCargo(t *toolSetup) {
	if !t.user.isDir() {
		return
	}
	for _, name := range []string{"config", "config.toml", "credentials", "credentials.toml"} {
		at := t.trace(t.user.path + "/" + name)
		above := strings.HasPrefix(name, "config") && path.Base(t.user.path) == ".cargo" && Within(t.Workspace, path.Dir(t.user.path))
		if at.isFile() && !above {
			t.linkIfReadable(name, at)
		}
	}
}

// linkIfReadable links a file that one policy hides and the next may not. A
// link to a hidden file would stop the tool.
func (t *toolSetup) linkIfReadable(name string, at trail) {
	item := Item{Path: t.folder + "/" + name}
	if t.mayRead(at.path) {
		item.Link = at.path
	}
	t.extra = append(t.extra, item)
}

// adjustPnpm is for pnpm's projects alone, since npm warns of settings that it does not know.
func adjustPnpm(t *toolSetup) {
	if !t.trace(t.Workspace + "/" + t.lock).isFile() {
		return
	}
	t.watched = []string{t.Workspace + "/node_modules/.modules.yaml"}
	// A hard link to one of the store's symlinks would be a symlink.
	t.set("npm_config_package_import_method", "clone-or-copy")
	// pnpm installs anew when the store has changed, but asks first unless it is
	// in CI. Naming the second setting keeps CI from freezing the lock file too.
	if t.env.get("CI") == "" {
		t.set("npm_config_ci", "true")
		t.set("npm_config_prefer_frozen_lockfile", "true")
	}
}

// yarnPreloadText makes Yarn take a settings file that it cannot read for an
// empty one. It looks in each folder above the project, and has no setting that
// would stop it.
const yarnPreloadText = `if (/yarn[^/]*$/.test(process.argv[1])) {
  const fs = require("fs");
  const hidden = file => {
    if (typeof file !== "string" || !/\.(npmrc|yarnrc(\.yml)?)$/.test(file)) return false;
    try { fs.closeSync(fs.openSync(file, "r")); } catch (e) { return e.code === "EACCES" || e.code === "EPERM"; }
  };
  for (const name of ["readFile", "readFileSync"]) {
    const read = fs[name];
    fs[name] = (file, ...rest) => read(hidden(file) ? "/dev/null" : file, ...rest);
  }
}
`

// yarnPreload is relative to the cache.
const yarnPreload = "yarn.cjs"

func adjustYarn(t *toolSetup) {
	hidden := func(name string) bool {
		at := t.trace(t.inHome(name))
		return at.isFile() && !t.mayRead(at.path)
	}
	hasYarn := func(dir string) bool { return path.IsAbs(dir) && t.lstat(dir+"/yarn").exists() }
	if !hidden(".npmrc") && !hidden(".yarnrc.yml") && (!t.Policy.HideHome || !hidden(".yarnrc")) {
		return
	}
	if t.trace(t.Workspace+"/"+t.lock).isFile() || slices.ContainsFunc(strings.Split(t.env.get("PATH"), ":"), hasYarn) {
		t.preload = t.CacheFolder() + "/" + yarnPreload
		if t.lstat(t.preload).size != int64(len(yarnPreloadText)) {
			t.Furnishings = append(t.Furnishings, Furnishing{Items: func() []Item { return []Item{{Path: yarnPreload, Text: yarnPreloadText}} }})
		}
	}
}

// mavenSettings gives Maven before 3.9, which has no chained repositories, the
// user's artifacts as a remote repository. REPOSITORY stands for its elements.
const mavenSettings = `<settings><profiles><profile><id>sbx</id>
<repositories><repository>REPOSITORY</repository></repositories>
<pluginRepositories><pluginRepository>REPOSITORY</pluginRepository></pluginRepositories>
</profile></profiles><activeProfiles><activeProfile>sbx</activeProfile></activeProfiles></settings>
`

const mavenRepository = `<id>sbx-downloaded</id><url>URL</url><releases><checksumPolicy>ignore</checksumPolicy></releases>` +
	`<snapshots><checksumPolicy>ignore</checksumPolicy><updatePolicy>always</updatePolicy></snapshots>`

// adjustMaven moves Maven's idea of the home folder, since it stops at a
// settings.xml that it cannot read.
func adjustMaven(t *toolSetup) {
	// Maven's script splits its options at blanks.
	if strings.ContainsAny(t.own+t.user.path, " \t\n*?[") {
		return
	}
	options, local, downloaded := "", t.own+"/repository", t.user.path+"/repository"
	if t.user.isDir() {
		if settings := t.trace(t.user.path + "/settings.xml"); !settings.isFile() || !t.mayRead(settings.path) {
			options = " -Duser.home=" + path.Dir(t.own)
		}
		// Artifacts are recorded with their source, which the hidden settings may have named.
		options += " -Daether.enhancedLocalRepository.trackingFilename=_sbx.repositories"
		if t.Cache == "" && !t.mayDownload() {
			local = downloaded
		} else {
			options += " -Dmaven.repo.local.tail=" + downloaded + " -Daether.offline.protocols=file"
		}
		if url, plain := fileURL(downloaded); plain {
			text := strings.ReplaceAll(mavenSettings, "REPOSITORY", strings.Replace(mavenRepository, "URL", url, 1))
			t.extra = append(t.extra, Item{Path: t.folder + "/settings.xml", Text: text})
		}
	}
	t.set("MAVEN_OPTS", options+" -Dmaven.repo.local="+local)
}

func adjustGradle(t *toolSetup) {
	if !t.user.isDir() {
		return
	}
	if t.env.get("GRADLE_RO_DEP_CACHE") == "" && t.lstat(t.user.path+"/caches/modules-2").isDir() {
		t.set("GRADLE_RO_DEP_CACHE", t.user.path+"/caches")
	}
	if at := t.trace(t.user.path + "/gradle.properties"); at.isFile() {
		t.linkIfReadable("gradle.properties", at)
	}
}
