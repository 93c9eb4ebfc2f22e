package policy

import (
	"cmp"
	"os"
	"strings"
)

// caches points toolchains away from the user's real caches, where anything
// that the command planted would later run outside the sandbox.
var caches = []struct{ variable, folder, why string }{
	{"XDG_CACHE_HOME", "xdg", "most tools that have no variable of their own"},
	{"GOCACHE", "go-build", "Go's compiled packages and test results"},
	{"npm_config_cache", "npm", "npm's downloads and logs"},
	{"YARN_CACHE_FOLDER", "yarn", "Yarn's downloads"},
	{"PIP_CACHE_DIR", "pip", "pip's downloads and wheels"},
	{"UV_CACHE_DIR", "uv", "uv stops at a cache that it cannot write"},
	{"CCACHE_DIR", "ccache", "ccache's objects"},
	{"CLANG_MODULE_CACHE_PATH", "clang", "clang's compiled modules"},
}

// downloads stay where they are: they can be used without being written, and
// moving XDG_CACHE_HOME would lose them.
var downloads = []struct{ variable, inCache string }{
	{"PLAYWRIGHT_BROWSERS_PATH", "ms-playwright"},
}

func (r *Resolved) redirectCaches(dir string, set func(name, value string)) {
	for _, c := range caches {
		set(c.variable, dir+"/"+c.folder)
	}
	if r.env.get("NPM_CONFIG_CACHE") != "" {
		set("NPM_CONFIG_CACHE", dir+"/npm")
	}
	for _, d := range downloads {
		kept := cmp.Or(r.env.get("XDG_CACHE_HOME"), r.home+"/.cache") + "/" + d.inCache
		if r.env.get(d.variable) == "" && exists(kept) {
			set(d.variable, kept)
		}
	}
	r.redirectGoModules(dir, set)
}

// redirectGoModules leaves Go on the user's own modules, read-only, unless it
// could download more. Then it gets a cache of its own, and the user's serves
// as a proxy of second resort; as the first it would give stale versions.
func (r *Resolved) redirectGoModules(dir string, set func(name, value string)) {
	p := r.Policy
	if !p.Net && !p.AllowLocalhost && len(p.AllowHosts)+len(p.AllowPorts) == 0 {
		return
	}
	gopath, _, _ := strings.Cut(cmp.Or(r.goSetting("GOPATH"), r.home+"/go"), ":")
	own := cmp.Or(r.goSetting("GOMODCACHE"), gopath+"/pkg/mod") + "/cache/download"
	proxies := cmp.Or(r.goSetting("GOPROXY"), "https://proxy.golang.org,direct")
	if proxies == "off" {
		return
	}
	set("GOMODCACHE", dir+"/go/pkg/mod")
	// Go keeps the state of the checksum database under GOPATH, whatever GOMODCACHE says.
	set("GOPATH", dir+"/go:"+gopath)
	if !exists(own) || hasLogin(strings.ToUpper(proxies)) || strings.ContainsAny(own, ",|%#? ") {
		return
	}
	if first, direct := strings.CutSuffix(proxies, "direct"); !direct {
		set("GOPROXY", proxies+"|file://"+own)
	} else if first != "" {
		set("GOPROXY", first[:len(first)-1]+"|file://"+own+first[len(first)-1:]+"direct")
	}
}

// goSetting reads a variable as Go does: from the environment, then from what
// "go env -w" stored.
func (r *Resolved) goSetting(name string) string {
	if value := r.env.get(name); value != "" {
		return value
	}
	config := cmp.Or(r.env.get("XDG_CONFIG_HOME"), r.home+"/.config")
	text, _ := os.ReadFile(cmp.Or(r.env.get("GOENV"), config+"/go/env"))
	return environ(strings.Split(string(text), "\n")).get(name)
}

func exists(p string) bool {
	_, err := os.Stat(p)
	return err == nil
}
