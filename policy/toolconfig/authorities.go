package toolconfig

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// planOtherAuthorities is for the authorities that are named in files with no copy: the project's and
// the system's. It moves each into the variables that beat those files, where the proxy's own can join it.
func (pl *planner) planOtherAuthorities() {
	for _, tool := range []struct {
		files, keys, variables []string
		format                 format
	}{
		{append([]string{pl.policy.Workspace + "/.npmrc"}, pl.globalNpmrcs()...), []string{"cafile"},
			[]string{"npm_config_cafile", "NPM_CONFIG_CAFILE", "pnpm_config_cafile"}, npmFormat{}},
		{[]string{"/etc/pip.conf", "/etc/xdg/pip/pip.conf"}, []string{"global", "cert"}, []string{"PIP_CERT"}, pipFormat{}},
	} {
		if slices.ContainsFunc(tool.variables, func(name string) bool { return pl.env.Get(name) != "" }) {
			continue
		}
		for _, file := range tool.files {
			if bundle := pl.authorityIn(file, tool.format, tool.keys); bundle != "" {
				for _, name := range tool.variables {
					pl.Env = append(pl.Env, name+"="+bundle)
				}
				break
			}
		}
	}
}

// authorityIn returns the file of certificates that a setting names, or "". The proxy
// trusts it too, unless a command could have written either file.
func (pl *planner) authorityIn(file string, f format, keys []string) string {
	at := pl.Follow(file)
	access := pl.access(at)
	if access == none {
		return ""
	}
	d := &document{root: new(node)}
	text, _ := realpath.ReadFile(at.Path, maxFile) // the tool could not read it either
	f.read(strings.TrimPrefix(text, "\ufeff"), d)
	bundle := pl.Follow(hostenv.Absolute(d.root.get(keys...), pl.policy.Workspace, pl.home))
	if !bundle.IsFile() || pl.access(bundle) == none {
		return ""
	}
	if access == copied && !policy.Within(file, pl.policy.Workspace) && pl.access(bundle) == copied {
		text, _ = realpath.ReadFile(bundle.Path, maxBundle) // likewise
		pl.Authorities += certificates(text)
	}
	return bundle.Path
}

// globalNpmrcs are npm's, and the one under Node's own prefix, which Yarn reads wherever npm's is. See npmrc(5).
func (pl *planner) globalNpmrcs() []string {
	prefix := cmp.Or(pl.env.Get("npm_config_prefix"), pl.env.Get("NPM_CONFIG_PREFIX"), hostenv.ExpandHome(pl.Value(".npmrc", "prefix"), pl.home))
	files := []string{cmp.Or(pl.env.Get("npm_config_globalconfig"), pl.env.Get("NPM_CONFIG_GLOBALCONFIG"), prefix+"/etc/npmrc")}
	for dir := range strings.SplitSeq(pl.env.Get("PATH"), ":") {
		if node := pl.Follow(dir + "/node"); path.IsAbs(dir) && node.IsFile() {
			return append(files, path.Dir(path.Dir(node.Path))+"/etc/npmrc")
		}
	}
	return files
}
