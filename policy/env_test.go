package policy

import (
	"slices"
	"strings"
	"testing"
)

// commandEnv takes env by way of the helper, as a run does.
func (m *machine) commandEnv(p Policy, env ...string) environ {
	return m.resolve(p, p.HelperEnv(m.expandAll(env))...).CommandEnv()
}

func TestVariablesThatPass(t *testing.T) {
	m := newMachine(t)
	for _, c := range []struct {
		policy        Policy
		kept, dropped string
	}{
		{
			kept: "PATH=/bin LC_ALL=C CARGO_TARGET_DIR=/c GOPROXY=https://a.example GOPRIVATE=ssh://git@a.example GIT_CONFIG_KEY_0=user.name",
			dropped: "OTHER=1 SSH_AUTH_SOCK=/s CARGO_REGISTRY_TOKEN=x npm_config__auth=x PIP_INDEX_URL=https://u:p@a.example " +
				"UV_INDEX=https://tok@a.example JAVA_OPTS=-Dhttp.proxyPassword=x LD_PRELOAD=/a DYLD_INSERT_LIBRARIES=/a KUBECONFIG=/k https_proxy=http://a.example",
		},
		{dropped: "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader GIT_CONFIG_VALUE_0=x"},
		{Policy{Net: true}, "https_proxy=http://a.example", "HTTP_PROXY=u:p@a.example"},
		{Policy{Net: true, AllowHosts: []string{"a.example"}}, "", "https_proxy=http://a.example"},
		{Policy{Env: []string{"MY_TOKEN", "LD_PRELOAD", "GOCACHE"}}, "MY_TOKEN=x LD_PRELOAD=/a GOCACHE=/mine", "MY_TOKEN_2=x"},
	} {
		all := strings.Fields(c.kept + " " + c.dropped)
		got := m.commandEnv(c.policy, all...)
		for i, entry := range all {
			if want := i < len(strings.Fields(c.kept)); slices.Contains(got, entry) != want {
				t.Errorf("%s: kept is %v", entry, !want)
			}
		}
		if environ(c.policy.HelperEnv(all)).get("LD_PRELOAD") != "" {
			t.Error("a loader control reaches the helper")
		}
	}
}

func TestFullAccessKeepsTheEnvironment(t *testing.T) {
	got := Policy{Mode: FullAccess, Env: []string{"A=2"}}.HelperEnv([]string{"A=1", "MY_TOKEN=x"})
	if want := []string{"MY_TOKEN=x", "A=2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTempAndCachesAreWritable(t *testing.T) {
	m := newMachine(t)
	for _, mode := range []Mode{ReadOnly, WorkspaceWrite} {
		r := m.resolve(Policy{Mode: mode}, "TMPDIR=/nowhere", "GOCACHE=/nowhere")
		env := environ(r.CommandEnv())
		for _, name := range []string{"TMPDIR", "GOCACHE", "XDG_CACHE_HOME", "npm_config_cache"} {
			m.expect(r, "+create "+env.get(name)+"/a")
		}
		if got := env.get("SBX_SANDBOX"); got != string(mode) {
			t.Errorf("SBX_SANDBOX is %q under %s", got, mode)
		}
	}
}

func TestDownloadsStayUsable(t *testing.T) {
	m := newMachine(t, "home/go/pkg/mod/cache/download/", "home/.cache/ms-playwright/")
	offline, online := m.commandEnv(Policy{}), m.commandEnv(Policy{Net: true}, "GOPROXY=https://a.example,direct")
	for _, c := range [][2]string{
		{offline.get("GOMODCACHE"), ""},
		{offline.get("PLAYWRIGHT_BROWSERS_PATH"), "$R/home/.cache/ms-playwright"},
		{online.get("GOPROXY"), "https://a.example|file://$R/home/go/pkg/mod/cache/download,direct"},
	} {
		if c[0] != m.expand(c[1]) {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestEveryListedNameIsKnownAndNoPartOfOne(t *testing.T) {
	for _, group := range knownNames {
		for name := range strings.FieldsSeq(group.names) {
			if name = strings.Replace(name, "*", "X", 1); !isKnown(name) {
				t.Errorf("%s is not known", name)
			}
		}
	}
	for _, name := range []string{"", "P", "PAT", "ATH", "PATHS", "PATH HOME", "FLAGS", "LC", "*"} {
		if isKnown(name) {
			t.Errorf("%q is known", name)
		}
	}
}
