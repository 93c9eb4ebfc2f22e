package policy

import "path"

// ownFolders are sbx's settings, state and caches, by XDG variable and default.
var ownFolders = []struct{ variable, inHome string }{
	{"XDG_CONFIG_HOME", ".config"},
	{"XDG_STATE_HOME", ".local/state"},
	{"XDG_CACHE_HOME", ".cache"},
}

// ownFolder is sbx's folder under an XDG base folder, or "" without a home.
func (b *builder) ownFolder(variable, inHome string) string {
	if base := b.env.get(variable); path.IsAbs(base) {
		return base + "/sbx"
	}
	if b.home == "" {
		return ""
	}
	return b.home + "/" + inHome + "/sbx"
}

// withHomes returns a builder that knows the home folders and no more.
func withHomes(env []string) *builder {
	b := &builder{Resolved: &Resolved{env: env}, tracer: tracer{}}
	b.findHomes()
	return b
}

// CacheRoot is the folder that holds each workspace's cache, or "" if env names no home.
func CacheRoot(env []string) string { return withHomes(env).ownFolder("XDG_CACHE_HOME", ".cache") }

// ApprovalDesk is the folder in which open questions are shown, or "" if env names no home.
func ApprovalDesk(env []string) string { return StatePath(env, "approvals") }

// StatePath is a name in sbx's state folder, which is protected, or "" if env names no home.
func StatePath(env []string, name string) string {
	if dir := withHomes(env).ownFolder("XDG_STATE_HOME", ".local/state"); dir != "" {
		return dir + "/" + name
	}
	return ""
}

// serverBeside is the program that sbx serve executes, outside any sandbox.
func serverBeside(self string) string { return path.Dir(self) + "/sbx-serve" }
