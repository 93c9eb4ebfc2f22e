package toolchain

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// goSetting reads a variable as Go does: from the environment, then from what
// "go env -w" stored.
func (pl *planner) goSetting(name string) string {
	if pl.goEnv == nil {
		file := pl.inHome(".config/go/env")
		if pl.os == "darwin" {
			file = pl.inHome("Library/Application Support/go/env")
		}
		pl.goEnv = strings.Split(pl.readText(cmp.Or(pl.env.Get("GOENV"), file)), "\n")
	}
	return cmp.Or(pl.env.Get(name), pl.goEnv.Get(name))
}

// goDefault reads a variable from the go.env of the installation, which a
// distribution may have changed. It returns "" if that cannot be found, as behind a shim.
func (pl *planner) goDefault(name string) string {
	root := pl.goSetting("GOROOT")
	for dir := range strings.SplitSeq(pl.env.Get("PATH"), ":") {
		if root == "" && path.IsAbs(dir) {
			if at := pl.Follow(dir + "/go"); at.IsFile() {
				root = path.Dir(path.Dir(at.Path))
			}
		}
	}
	return hostenv.Env(strings.Split(pl.readText(root+"/go.env"), "\n")).Get(name)
}

func goPath(pl *planner) string {
	first, _, _ := strings.Cut(cmp.Or(pl.goSetting("GOPATH"), pl.inHome("go")), ":")
	return first
}

func goModules(pl *planner) string {
	if dir := pl.goSetting("GOMODCACHE"); dir != "" {
		return dir
	}
	return goPath(pl) + "/pkg/mod"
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
			at := t.user.Path + "/" + goCase(dir)
			t.watched = append(t.watched, at, path.Dir(at))
		}
	}
	proxies := t.goSetting("GOPROXY")
	if proxies == "" {
		proxies = t.goDefault("GOPROXY")
	}
	var files []string
	if url, plain := fileURL(t.user.Path + "/cache/download"); plain && t.user.IsDir() {
		files = append(files, url)
	}
	// Under read-only, the workspace's cache may hold modules that are not unpacked yet.
	if url, plain := fileURL(t.own + "/cache/download"); plain && !policy.Within(t.own, t.policy.CacheDir()) {
		files = append(files, url)
		t.set(t.variable, t.policy.CacheDir()+"/"+t.dir)
	}
	own := strings.Join(files, ",")
	if own == "" || environ.HasLogin(proxies) {
		return
	}
	// Go looks no further than "direct" or "off".
	last := proxies[strings.LastIndexAny(proxies, ",|")+1:]
	switch first := strings.TrimSuffix(proxies, last); {
	case !t.mayDownload(), proxies == "off":
		t.set("GOPROXY", own+","+cmp.Or(proxies, "off"))
	case proxies == "": // Go keeps its default
	case last != "direct" && last != "off":
		t.set("GOPROXY", proxies+"|"+own)
	case first != "":
		t.set("GOPROXY", first[:len(first)-1]+"|"+own+first[len(first)-1:]+last)
	}
}

// adjustCargo links the user's settings, unless cargo finds them anyway above
// the workspace: read twice, their lists of flags would be doubled.
func adjustCargo(t *toolSetup) {
	if !t.user.IsDir() {
		return
	}
	for _, name := range []string{"config", "config.toml", "credentials", "credentials.toml"} {
		at := t.Follow(t.user.Path + "/" + name)
		above := strings.HasPrefix(name, "config") && path.Base(t.user.Path) == ".cargo" && policy.Within(t.policy.Workspace, path.Dir(t.user.Path))
		if at.IsFile() && !above {
			t.linkIfReadable(name, at)
		}
	}
}

// linkIfReadable links a file that one policy hides and the next may not. A
// link to a hidden file would stop the tool.
func (t *toolSetup) linkIfReadable(name string, at realpath.Result) {
	file := SeedFile{Path: t.dir + "/" + name}
	if t.policy.MayRead(at.Path) {
		file.Link = at.Path
	}
	t.extra = append(t.extra, file)
}

// adjustPnpm is for pnpm's projects alone, since npm warns of settings that it does not know.
func adjustPnpm(t *toolSetup) {
	if !t.Follow(t.policy.Workspace + "/" + t.lock).IsFile() {
		return
	}
	t.watched = []string{t.policy.Workspace + "/node_modules/.modules.yaml"}
	// A hard link to one of the store's symlinks would be a symlink.
	t.set("npm_config_package_import_method", "clone-or-copy")
	// pnpm installs anew when the store has changed, but asks first unless it is
	// in CI. Naming the second setting keeps CI from freezing the lock file too.
	if t.env.Get("CI") == "" {
		t.set("npm_config_ci", "true")
		t.set("npm_config_prefer_frozen_lockfile", "true")
	}
}

// yarnPreloadText makes Yarn take a settings file that it cannot read for an
// empty one. It looks in each directory above the project, and has no setting that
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
		at := t.Follow(t.inHome(name))
		return at.IsFile() && !t.policy.MayRead(at.Path)
	}
	hasYarn := func(dir string) bool { return path.IsAbs(dir) && t.Lstat(dir+"/yarn").Exists() }
	closedHomeHidesOne := t.policy.Policy.ClosesHome() && hidden(".yarnrc")
	if !hidden(".npmrc") && !hidden(".yarnrc.yml") && !closedHomeHidesOne {
		return
	}
	if t.Follow(t.policy.Workspace+"/"+t.lock).IsFile() || slices.ContainsFunc(strings.Split(t.env.Get("PATH"), ":"), hasYarn) {
		t.preload = t.policy.CacheDir() + "/" + yarnPreload
		if t.Lstat(t.preload).Size != int64(len(yarnPreloadText)) {
			t.Seeds = append(t.Seeds, Seed{Files: func() []SeedFile { return []SeedFile{{Path: yarnPreload, Text: yarnPreloadText}} }})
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

// adjustMaven moves Maven's idea of the home directory, since it stops at a
// settings.xml that it cannot read.
func adjustMaven(t *toolSetup) {
	// Maven's script splits its options at blanks.
	if strings.ContainsAny(t.own+t.user.Path, " \t\n*?[") {
		return
	}
	options, local, downloaded := "", t.own+"/repository", t.user.Path+"/repository"
	if t.user.IsDir() {
		if settings := t.Follow(t.user.Path + "/settings.xml"); !settings.IsFile() || !t.policy.MayRead(settings.Path) {
			options = " -Duser.home=" + path.Dir(t.own)
		}
		// Artifacts are recorded with their source, which the hidden settings may have named.
		options += " -Daether.enhancedLocalRepository.trackingFilename=_sbx.repositories"
		if t.policy.Cache == "" && !t.mayDownload() {
			local = downloaded
		} else {
			options += " -Dmaven.repo.local.tail=" + downloaded + " -Daether.offline.protocols=file"
		}
		if url, plain := fileURL(downloaded); plain {
			text := strings.ReplaceAll(mavenSettings, "REPOSITORY", strings.Replace(mavenRepository, "URL", url, 1))
			t.extra = append(t.extra, SeedFile{Path: t.dir + "/settings.xml", Text: text})
		}
	}
	t.set("MAVEN_OPTS", options+" -Dmaven.repo.local="+local)
}

func adjustGradle(t *toolSetup) {
	if !t.user.IsDir() {
		return
	}
	if t.env.Get("GRADLE_RO_DEP_CACHE") == "" && t.Lstat(t.user.Path+"/caches/modules-2").IsDir() {
		t.set("GRADLE_RO_DEP_CACHE", t.user.Path+"/caches")
	}
	if at := t.Follow(t.user.Path + "/gradle.properties"); at.IsFile() {
		t.linkIfReadable("gradle.properties", at)
	}
}
