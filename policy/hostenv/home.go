package hostenv

import (
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/realpath"
)

// Home returns $HOME, or else the account's home directory, or "".
func (e Env) Home() string {
	if home := e.Get("HOME"); filepath.IsAbs(home) {
		return home
	}
	return accountHome()
}

func accountHome() string {
	if u, err := user.Current(); err == nil && filepath.IsAbs(u.HomeDir) {
		return u.HomeDir
	}
	return ""
}

// Homes returns the real path of Home and then, if that is another directory,
// of the account's: it holds secrets even while $HOME points elsewhere.
func (e Env) Homes(paths *realpath.Cache) (homes []string) {
	for _, home := range []string{e.Get("HOME"), accountHome()} {
		if !path.IsAbs(home) {
			continue
		}
		at := paths.Follow(home)
		if len(homes) == 0 || !at.Absent() && !slices.Contains(homes, at.Path) {
			homes = append(homes, at.Path)
		}
	}
	return homes
}

// ExpandHome replaces a leading ~ or ~/ with home, unless that is "".
func ExpandHome(p, home string) string {
	if home != "" && (p == "~" || strings.HasPrefix(p, "~/")) {
		return home + p[1:]
	}
	return p
}

// Absolute expands ~ and takes a relative path from dir. It does not clean:
// what ".." means depends on the symlinks before it.
func Absolute(p, dir, home string) string {
	if p = ExpandHome(p, home); path.IsAbs(p) || filepath.IsAbs(p) {
		return p
	}
	return dir + "/" + p
}

// Location is a path in the home directory, and the variable that moves it elsewhere.
type Location struct{ Variable, InHome string }

// The base directories of the XDG specification.
var (
	Config = Location{"XDG_CONFIG_HOME", ".config"}
	Data   = Location{"XDG_DATA_HOME", ".local/share"}
	Cache  = Location{"XDG_CACHE_HOME", ".cache"}
	State  = Location{"XDG_STATE_HOME", ".local/state"}
)

// OwnBases are the base directories in which sbx keeps files.
func OwnBases() []Location { return []Location{Config, State, Cache} }

// Own returns a path in sbx's directory under an XDG base, or "" without a home.
// A relative base is ignored: it would lead into the workspace.
func (e Env) Own(base Location, names ...string) string {
	dir := e.Get(base.Variable)
	if !filepath.IsAbs(dir) {
		home := e.Home()
		if home == "" {
			return ""
		}
		dir = home + "/" + base.InHome
	}
	return strings.Join(append([]string{strings.TrimSuffix(dir, "/"), "sbx"}, names...), "/")
}

// ApprovalDir is where open questions are shown, or "" without a home.
func (e Env) ApprovalDir() string { return e.Own(State, "approvals") }

// JournalDir holds the undo journals, or is "" without a home.
func (e Env) JournalDir() string { return e.Own(State, "undo") }

// InHome places a path of the home directory, which an XDG variable may have
// moved. It returns "" if that takes a home and there is none.
func (e Env) InHome(home, p string) string {
	for _, base := range []Location{Config, Data, Cache} {
		if rest, ok := strings.CutPrefix(p, base.InHome); ok && (rest == "" || rest[0] == '/') {
			if dir := e.Get(base.Variable); path.IsAbs(dir) {
				return dir + rest
			}
		}
	}
	if home == "" {
		return ""
	}
	return home + "/" + p
}

// SecretLocations are the variables that move a path with secrets in it.
var SecretLocations = []Location{
	Config,
	Data,
	Cache,
	{"GNUPGHOME", ".gnupg"},
	{"PASSWORD_STORE_DIR", ".password-store"},
	{"KUBECONFIG", ".kube"},
	{"DOCKER_CONFIG", ".docker"},
	{"AWS_SHARED_CREDENTIALS_FILE", ".aws"},
	{"AWS_CONFIG_FILE", ".aws"},
	{"AZURE_CONFIG_DIR", ".azure"},
	{"CLOUDSDK_CONFIG", ".config/gcloud"},
	{"GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud"},
	{"GH_CONFIG_DIR", ".config/gh"},
	{"NETRC", ".netrc"},
	{"PGPASSFILE", ".pgpass"},
	{"XAUTHORITY", ".Xauthority"},
	{"NPM_CONFIG_USERCONFIG", ".npmrc"},
	{"npm_config_userconfig", ".npmrc"},
	{"CARGO_HOME", ".cargo"},
	{"GRADLE_USER_HOME", ".gradle"},
	{"CODEX_HOME", ".codex"},
	{"CLAUDE_CONFIG_DIR", ".claude"},
	{"HISTFILE", ".bash_history"},
}
