package nettest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
)

func currentUser() sbxtest.User { return sbxtest.Users()[0] }

// useToolchain finds a compiler that the fake home would lose, and returns the
// flags for it.
func (r *rig) useToolchain(tool string) (flags string) {
	switch tool {
	case "rustc", "cargo":
		r.env = append(r.env, "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"))
	case "go":
		if r.User != currentUser() {
			r.t.Skip("only the test's own user has the standard library compiled")
		}
		cache, err := exec.Command("go", "env", "GOCACHE").Output()
		if err != nil {
			sbxtest.Lacks(r.t, "go", err)
		}
		return fmt.Sprintf("--write %[1]s --env GOCACHE=%[1]s", bytes.TrimSpace(cache))
	}
	return ""
}

func zipOf(files map[string]string) string {
	var out strings.Builder
	w := zip.NewWriter(&out)
	for name, content := range files {
		must(io.WriteString(must(w.Create(name)), content))
	}
	check(w.Close())
	return out.String()
}

func tarballOf(files map[string]string) string {
	var out strings.Builder
	packed := gzip.NewWriter(&out)
	w := tar.NewWriter(packed)
	for name, content := range files {
		check(w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		must(io.WriteString(w, content))
	}
	check(cmp.Or(w.Close(), packed.Close()))
	return out.String()
}

// registry answers for registry.test, as the user's own proxy would. So the name
// needs no resolver, and no client takes it for a loopback one to bypass.
func registry(t testing.TB) *site {
	crate := tarballOf(map[string]string{"tiny-1.0.0/Cargo.toml": "[package]\nname='tiny'\nversion='1.0.0'\n", "tiny-1.0.0/src/lib.rs": greeting})
	files := map[string]string{
		"/hello":                      greeting,
		"/repo/info/refs":             strings.Repeat("1", 40) + "\trefs/heads/hello\n",
		"/repo/HEAD":                  "ref: refs/heads/hello\n",
		"/tiny.test/m/@v/v1.0.0.info": `{"Version":"v1.0.0"}`,
		"/tiny.test/m/@v/v1.0.0.mod":  "module tiny.test/m\n",
		"/tiny.test/m/@v/v1.0.0.zip":  zipOf(map[string]string{"tiny.test/m@v1.0.0/word": greeting}),
		"/tiny":                       `{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"tiny","version":"1.0.0","dist":{"tarball":"http://registry.test/tiny.tgz"}}}}`,
		"/tiny.tgz":                   tarballOf(map[string]string{"package/package.json": `{"name":"tiny","version":"1.0.0"}`, "package/word": greeting}),
		"/crates/config.json":         `{"dl":"http://registry.test/dl"}`,
		"/crates/ti/ny/tiny":          fmt.Sprintf(`{"name":"tiny","vers":"1.0.0","deps":[],"features":{},"cksum":"%x"}`, sha256.Sum256([]byte(crate))),
		"/dl/tiny/1.0.0/download":     crate,
		"/tiny-1.0-py3-none-any.whl": zipOf(map[string]string{
			"word": greeting, "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
			"tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", "tiny-1.0.dist-info/RECORD": "",
		}),
	}
	return serveHTTP(t, "127.0.0.1:0", func(w http.ResponseWriter, req *http.Request) {
		if content, ok := files[req.URL.Path]; ok {
			_, _ = io.WriteString(w, content)
		} else if req.Method == http.MethodConnect {
			loopBack(w, req.Context().Value(http.LocalAddrContextKey).(net.Addr))
		} else {
			http.NotFound(w, req)
		}
	})
}

// loopBack answers a CONNECT with a tunnel to the same server.
func loopBack(w http.ResponseWriter, self net.Addr) {
	client, in, err := http.NewResponseController(w).Hijack()
	check(err)
	defer client.Close()
	server := must(net.Dial("tcp", self.String()))
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, in)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

var clients = []struct{ tool, probe, script string }{
	{"curl", "-V", `"$0" -fsS http://registry.test/hello >/dev/null && "$0" -fsS -x socks5h://${http_proxy#*//} http://registry.test/hello`},
	{"git", "--version", `"$0" ls-remote --heads http://registry.test/repo >refs && sed 's,.*/,,' refs`},
	{"go", "version", `printf 'module x\nrequire tiny.test/m v1.0.0\n' >go.mod
		export GOPROXY=http://registry.test GONOSUMDB=tiny.test GOFLAGS=-modcacherw
		"$0" mod download tiny.test/m && cat "$("$0" list -m -f '{{.Dir}}' tiny.test/m)/word"`},
	{"npm", "-v", `echo {} >package.json
		"$0" install --registry http://registry.test --no-audit --no-update-notifier tiny >&2 && cat node_modules/tiny/word`},
	{"pip", "-V", `"$0" install -q --retries 0 --no-index --disable-pip-version-check -t lib http://registry.test/tiny-1.0-py3-none-any.whl && cat lib/word`},
	{"cargo", "-V", `mkdir -p src && : >src/lib.rs
		printf '[package]\nname="x"\nversion="0.1.0"\n[dependencies]\ntiny={version="1",registry="own"}\n' >Cargo.toml
		CARGO_REGISTRIES_OWN_INDEX=sparse+http://registry.test/crates/ CARGO_NET_RETRY=0 "$0" vendor -q >&2 && cat vendor/tiny/src/lib.rs`},
	{"javac", "-version", `echo 'class G { public static void main(String[] a) throws Exception {
		new java.net.URL("http://registry.test/hello").openStream().transferTo(System.out); System.out.flush(); }}' >G.java
		"${0%c}" G.java`},
}

func TestClientsUseTheProxyWithNoSetUp(t *testing.T) {
	t.Parallel()
	for _, c := range clients {
		t.Run(c.tool, func(t *testing.T) {
			r := newRig(t, sbxtest.Users()[len(sbxtest.Users())-1])
			if c.tool == "cargo" || c.tool == "go" { // often installed for one user
				r = newRig(t, currentUser())
				r.useToolchain(c.tool)
			}
			tool, hop := r.tool(c.tool, c.probe), registry(t)
			r.env = append(r.env, "http_proxy=http://"+hop.addr, "https_proxy=http://"+hop.addr)

			const line = "sbx: denied connect registry.test:80: not on the allowlist (allow with --allow-host registry.test)"
			if got := r.run("--allow-host other.test", "sh", "-c", c.script, tool).prints(""); !strings.Contains(got.err, line) {
				t.Errorf("without the host, it said:\n%s", got.err)
			}
			hop.saw(t)
			r.run("--allow-host registry.test", "sh", "-c", c.script, tool).prints(greeting)
		})
	}
}
