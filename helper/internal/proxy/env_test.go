package proxy

import (
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy/hostenv"
)

func TestEnv(t *testing.T) {
	old := []string{
		"PATH=/bin", "https_proxy=http://u:hunter2@h", "Http_Proxy=hunter2", "NO_PROXY=hunter2", "NPM_CONFIG_PROXY=hunter2",
		"JAVA_TOOL_OPTIONS=hunter2", "JAVA_TOOL_OPTIONS=-Xmx1g",
	}
	given := slices.Clone(old)
	env := Env(given, 4321)
	if !slices.Equal(given, old) {
		t.Errorf("Env changed its argument to %q", given)
	}
	seen := map[string]bool{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if seen[name] || value == "" || strings.Contains(value, "hunter2") {
			t.Errorf("stale or repeated: %s", entry)
		}
		seen[name] = true
	}
	for name, want := range map[string]string{
		"PATH": "/bin", "NODE_USE_ENV_PROXY": "1", "no_proxy": "localhost,", "NO_PROXY": "localhost,",
		"http_proxy": "http://127.0.0.1:4321", "HTTPS_PROXY": "http://127.0.0.1:4321", "ALL_PROXY": "http://127.0.0.1:4321",
		"JAVA_TOOL_OPTIONS": "-Xmx1g -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=4321 ",
	} {
		if got := hostenv.Env(env).Get(name); !strings.HasPrefix(got, want) {
			t.Errorf("%s=%s, want it to start with %s", name, got, want)
		}
	}
}

func TestCurlFollowsEnv(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip(err)
	}
	// One server is the command's own, and the proxy takes the other's address
	// to it as well. So a curl that ignored Env would still stay on loopback.
	origin := web(t, sayHost)
	far := strings.Replace(origin, "127.0.0.1", "127.0.0.2", 1)
	r := start(t, setup{allow: []string{far}, origin: origin})
	for _, host := range []string{origin, far} {
		cmd := exec.Command("curl", "-q", "-sS", "--max-time", "20", "http://"+host)
		cmd.Env = Env(os.Environ(), netip.MustParseAddrPort(r.addr).Port())
		if out, err := cmd.CombinedOutput(); string(out) != host {
			t.Errorf("%s: %q, %v", host, out, err)
		}
	}
	r.saw("dialed", far)
}
