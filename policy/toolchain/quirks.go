package toolchain

import (
	"cmp"
	"path"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// goSetting reads a variable as Go does: from the environment, then from what
// "go env -w" stored.
func (pl *planner) goSetting(name string) string {
	if pl.goEnv == nil {
		file := pl.inHome(".config/go/env")
		if pl.os == "darwin" {
			file = pl.inHome("Library/Application Support/go/env")
		}
		text, copied := pl.copies.Text("go.env")
		if !copied {
			text = pl.readText(cmp.Or(pl.env.Get("GOENV"), file))
		}
		pl.goEnv = strings.Split(text, "\n")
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
	if t.env.Get("GOPROXY") != "" { // the user's may hold a login
		if proxies = t.commandEnv.Get("GOPROXY"); proxies == "" {
			return
		}
	}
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
	if own == "" {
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

// adjustCargo places the user's settings, unless cargo finds them anyway above
// the workspace: read twice, their lists of flags would be doubled.
func adjustCargo(t *toolSetup) {
	if !t.user.IsDir() {
		return
	}
	above := path.Base(t.user.Path) == ".cargo" && policy.Within(t.policy.Workspace, path.Dir(t.user.Path))
	for _, name := range []string{"config", "config.toml", "credentials", "credentials.toml"} {
		if !above || !strings.HasPrefix(name, "config") {
			t.placeSettings(name, "cargo/"+name, t.user.Path+"/"+name)
		}
	}
}
