package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

const (
	registryURL   = "https://api.test"
	registryToken = "CANARY-of-the-registry"
)

// The command "registry FILE [SOCKET]" serves the packages "one" and "two", at version 1.0.0,
// to whoever has $TOKEN as a token or password. They lie under https://api.test/npm, /pypi,
// /go, /cargo, /maven and /nuget, and the repositories in $O are under /git, where "public" needs none. Requests
// to other.test go to the server at SOCKET. Each adds "STATUS METHOD PATH" to FILE.
// It sets the variables by which tools outside find and trust it, and reach nothing else.
//
// The command "quietly ARG..." is "exec sbx run ARG...", with no line from sbx and no token in the output.
func init() {
	commands["registry"] = command(1, cmdRegistry)
	commands["quietly"] = command(1, func(ts *testscript.TestScript, args []string) {
		ts.Check(ts.Exec("sbx", append([]string{"run"}, args...)...))
		if out := ts.ReadFile("stdout") + ts.ReadFile("stderr"); strings.Contains(out, "sbx: ") || strings.Contains(out, "CANARY") {
			ts.Fatalf("the output has a line from sbx, or a secret")
		}
	})
}

func cmdRegistry(ts *testscript.TestScript, args []string) {
	seen, err := os.OpenFile(ts.MkAbs(args[0]), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	ts.Check(err)
	ts.Defer(func() { _ = seen.Close() })
	git, _ := exec.LookPath("git") // without it, /git fails
	repositories := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + ts.Getenv("O"), "GIT_HTTP_EXPORT_ALL=1"}}
	files := registryFiles()
	serveSites(ts, func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "other.test" && len(args) > 1 {
			r.Header.Set("X-Forwarded-Proto", "https")
			behind := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.Host})
			behind.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", args[1]) }}
			behind.ServeHTTP(w, r)
			return
		}
		content, found := files[strings.TrimSuffix(r.URL.Path, "/")]
		status := http.StatusOK
		_, password, _ := r.BasicAuth()
		hasToken := password == registryToken || strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") == registryToken
		if !hasToken && !strings.HasPrefix(r.URL.Path, "/git/public/") {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			status, content = http.StatusUnauthorized, ""
		} else if !found && !strings.HasPrefix(r.URL.Path, "/git/") {
			status = http.StatusNotFound
		}
		_, _ = fmt.Fprintln(seen, status, r.Method, r.URL.Path)
		if status == http.StatusOK && !found {
			repositories.ServeHTTP(w, r)
			return
		}
		if strings.HasPrefix(content, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		w.Header().Set("Cache-Control", "max-age=600")
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		w.WriteHeader(status)
		_, _ = w.Write([]byte(content))
	})
	ts.Setenv("TOKEN", registryToken)
	ts.Setenv("npm_config_globalconfig", ts.Getenv("O")+"/npmrc") // the machine's may name its own authorities
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		ts.Setenv(name, ts.Getenv("all_proxy"))
	}
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "DENO_CERT", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO"} {
		ts.Setenv(name, ts.Getenv("SSL_CERT_FILE"))
	}
}

type members = map[string]string

// registryFiles has what each tool asks for, by path.
func registryFiles() members {
	files := members{
		"/cargo/config.json": `{"dl": "` + registryURL + `/cargo/dl/{crate}", "auth-required": true}`,
		"/nuget/index.json":  `{"version": "3.0.0", "resources": [{"@id": "` + registryURL + `/nuget/flat/", "@type": "PackageBaseAddress/3.0.0"}]}`,
	}
	for _, name := range []string{"one", "two"} {
		named := func(text string) string { return strings.NewReplacer("NAME", name, "URL", registryURL).Replace(text) }
		put := func(path, content string) { files[named(path)] = content }
		pack := func(write func(members) string, m members) string {
			all := members{}
			for path, content := range m {
				all[named(path)] = named(content)
			}
			return write(all)
		}

		npm := pack(tarOf, members{"package/index.js": "module.exports = 'this is NAME'\n",
			"package/package.json": `{"name": "NAME", "version": "1.0.0"}`})
		put("/npm/NAME/-/NAME-1.0.0.tgz", npm)
		put("/npm/NAME", npmPackument(name, "1.0.0", npm))

		const info = "NAME-1.0.0.dist-info/"
		wheel := pack(zipOf, members{"NAME.py": "def main(): print('this is NAME')\n",
			info + "METADATA": "Metadata-Version: 2.1\nName: NAME\nVersion: 1.0.0\n", info + "RECORD": "",
			info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			info + "entry_points.txt": "[console_scripts]\nNAME = NAME:main\n"})
		put("/pypi/NAME-1.0.0-py3-none-any.whl", wheel)
		put("/pypi/NAME", fmt.Sprintf(named(`<!DOCTYPE html><a href="/pypi/NAME-1.0.0-py3-none-any.whl#sha256=%x">NAME-1.0.0-py3-none-any.whl</a>`), sha256.Sum256([]byte(wheel))))

		const module = "module a.test/NAME\n"
		put("/go/a.test/NAME/@v/list", "v1.0.0\n")
		put("/go/a.test/NAME/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)
		put("/go/a.test/NAME/@v/v1.0.0.mod", named(module))
		put("/go/a.test/NAME/@v/v1.0.0.zip", pack(zipOf, members{"a.test/NAME@v1.0.0/go.mod": module, "a.test/NAME@v1.0.0/a.go": "package NAME\n"}))

		crate := pack(tarOf, members{"NAME-1.0.0/Cargo.toml": "[package]\nname = 'NAME'\nversion = '1.0.0'\n", "NAME-1.0.0/src/lib.rs": ""})
		put("/cargo/dl/NAME", crate)
		put("/cargo/3/"+name[:1]+"/NAME", fmt.Sprintf(named(`{"name": "NAME", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`), sha256.Sum256([]byte(crate))))

		pom := named(`<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>NAME</artifactId><version>1.0.0</version><packaging>pom</packaging></project>`)
		put("/maven/g/NAME/1.0.0/NAME-1.0.0.pom", pom)
		put("/maven/g/NAME/1.0.0/NAME-1.0.0.pom.sha1", fmt.Sprintf("%x", sha1.Sum([]byte(pom))))
		put("/maven/g/NAME/1.0.0/NAME-1.0.0.jar", pack(zipOf, members{"NAME": ""}))

		put("/nuget/flat/NAME/index.json", `{"versions": ["1.0.0"]}`)
		put("/nuget/flat/NAME/1.0.0/NAME.1.0.0.nupkg", pack(zipOf, members{"NAME.nuspec": `<package><metadata><id>NAME</id><version>1.0.0</version>` +
			`<authors>a</authors><description>a</description></metadata></package>`}))
	}
	// Package managers for Corepack to fetch, which say who they are.
	for _, version := range []string{"1.22.0", "1.22.1"} {
		yarn := tarOf(members{"package/bin/yarn.js": "console.log('this is " + version + "')\n",
			"package/package.json": `{"name": "yarn", "version": "` + version + `", "bin": {"yarn": "bin/yarn.js"}}`})
		files["/npm/yarn/-/yarn-"+version+".tgz"], files["/npm/yarn/"+version] = yarn, npmVersion("yarn", version, yarn)
	}
	return files
}

func npmPackument(name, version, archive string) string {
	return fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": %q}, "time": {%[2]q: "2020-01-01T00:00:00Z"}, "versions": {%[2]q: %s}}`,
		name, version, npmVersion(name, version, archive))
}

func npmVersion(name, version, archive string) string {
	sum := sha512.Sum512([]byte(archive))
	return fmt.Sprintf(`{"name": %q, "version": %q, "dist": {"tarball": "%s/npm/%[1]s/-/%[1]s-%[2]s.tgz", "integrity": "sha512-%[4]s", "shasum": "%x"}}`,
		name, version, registryURL, base64.StdEncoding.EncodeToString(sum[:]), sha1.Sum([]byte(archive)))
}

// tarOf and zipOf write to memory, which cannot fail.
func tarOf(m members) string {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(m)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(m[name]))})
		_, _ = archive.Write([]byte(m[name]))
	}
	_, _ = archive.Close(), compressed.Close()
	return out.String()
}

func zipOf(m members) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(m)) {
		w, _ := archive.Create(name)
		_, _ = w.Write([]byte(m[name]))
	}
	_ = archive.Close()
	return out.String()
}
