package environ_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/internal/policytest"
)

// commandEnv takes env by way of the helper, as a run does.
func commandEnv(m *policytest.Machine, p policy.Policy, env ...string) hostenv.Env {
	env = environ.ForHelper(p, m.ExpandAll(env))
	return m.CommandEnv(m.Resolve(p, env...), env...)
}

func TestVariablesThatPass(t *testing.T) {
	m := policytest.NewMachine(t)
	for _, c := range []struct {
		policy        policy.Policy
		kept, dropped string
	}{
		{
			kept: "PATH=/bin LC_ALL=C CARGO_TARGET_DIR=/c GOPROXY=https://a.example GOPRIVATE=ssh://git@a.example GIT_CONFIG_KEY_0=user.name OTHER=1 KUBECONFIG=/k",
			dropped: "SSH_AUTH_SOCK=/s CARGO_REGISTRY_TOKEN=x npm_config__auth=x PIP_INDEX_URL=https://u:p@a.example SBX_PROFILE=privileged " +
				"UV_INDEX=https://tok@a.example JAVA_OPTS=-Dhttp.proxyPassword=x LD_PRELOAD=/a DYLD_INSERT_LIBRARIES=/a DISPLAY=:0 https_proxy=http://a.example",
		},
		{policy.Policy{StrictEnv: true}, "PATH=/bin", "OTHER=1 KUBECONFIG=/k"},
		{policy.Policy{Env: []string{"PG*", "LD_*"}}, "PGPASSWORD=x LD_PRELOAD=/a", "MY_PGPASSWORD=x"},
		{kept: "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader", dropped: "GIT_CONFIG_VALUE_0=x"},
		{policy.Policy{Net: true}, "https_proxy=http://a.example", "HTTP_PROXY=u:p@a.example"},
		{policy.Policy{Net: true, AllowHosts: []string{"a.example"}}, "", "https_proxy=http://a.example"},
		{policy.Policy{Env: []string{"MY_TOKEN", "LD_PRELOAD", "GOCACHE"}}, "MY_TOKEN=x LD_PRELOAD=/a GOCACHE=/mine", "MY_TOKEN_2=x"},
	} {
		all := strings.Fields(c.kept + " " + c.dropped)
		got := commandEnv(m, c.policy, all...)
		for i, entry := range all {
			if want := i < len(strings.Fields(c.kept)); slices.Contains(got, entry) != want {
				t.Errorf("%s: kept is %v", entry, !want)
			}
		}
		if environ.ForHelper(c.policy, all).Get("LD_PRELOAD") != "" {
			t.Error("a loader control reaches the helper")
		}
	}
}

func TestFullAccessKeepsTheEnvironment(t *testing.T) {
	got := environ.ForHelper(policy.Policy{Mode: policy.FullAccess, Env: []string{"A=2"}}, []string{"A=1", "MY_TOKEN=x"})
	if want := (hostenv.Env{"MY_TOKEN=x", "A=2"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTempAndCachesAreWritable(t *testing.T) {
	m := policytest.NewMachine(t)
	for _, mode := range []policy.Mode{policy.ReadOnly, policy.WorkspaceWrite} {
		r := m.Resolve(policy.Policy{Mode: mode}, "TMPDIR=/nowhere", "GOCACHE=/nowhere")
		env := m.CommandEnv(r, "TMPDIR=/nowhere", "GOCACHE=/nowhere")
		for _, name := range []string{"TMPDIR", "GOCACHE", "XDG_CACHE_HOME", "npm_config_cache"} {
			m.Expect(r, "+create "+env.Get(name)+"/a")
		}
		if got := env.Get("SBX_SANDBOX"); got != string(mode) {
			t.Errorf("SBX_SANDBOX is %q under %s", got, mode)
		}
	}
}

func TestDownloadsStayUsable(t *testing.T) {
	m := policytest.NewMachine(t, "home/go/pkg/mod/cache/download/", "home/.cache/ms-playwright/")
	offline, online := commandEnv(m, policy.Policy{}), commandEnv(m, policy.Policy{Net: true}, "GOPROXY=https://a.example,direct")
	for _, c := range [][2]string{
		{offline.Get("GOMODCACHE"), ""},
		{offline.Get("PLAYWRIGHT_BROWSERS_PATH"), "$R/home/.cache/ms-playwright"},
		{online.Get("GOPROXY"), "https://a.example|file://$R/home/go/pkg/mod/cache/download,direct"},
	} {
		if c[0] != m.Expand(c[1]) {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestHelperLearnsOnlyTheSecretsThatAreQuoted(t *testing.T) {
	p := policy.Policy{Audit: "log"}
	env := []string{"A_TOKEN=quoted-one", "B_TOKEN=another-one", "C_TOKEN=1", "PLAIN=harmless"}
	if got := environ.Secrets(p, environ.ForAudit(p, env, []string{"curl", "Bearer quoted-one", "1", "harmless"})); !slices.Equal(got, []string{"quoted-one"}) {
		t.Errorf("got %q", got)
	}
}
