package proxy

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/hostenv"
)

// maxBundle bounds what is read of a file of certificates. Systems' hold 0.3 MB.
const maxBundle = 16 << 20

// trustVariables each name a file of authorities.
var trustVariables = []struct {
	name string
	// adds is set if clients trust the file beside their own list, not in its place.
	adds bool
	// overrides is set if the variable beats one of the others, so it matters only where it is set.
	overrides bool
	who       string
}{
	{"SSL_CERT_FILE", false, false, "OpenSSL, and so Python, Ruby and wget; Go; uv"},
	{"CURL_CA_BUNDLE", false, false, "curl"},
	{"GIT_SSL_CAINFO", false, false, "git"},
	{"REQUESTS_CA_BUNDLE", false, false, "requests and pip, which carry their own list"},
	{"CARGO_HTTP_CAINFO", false, false, "cargo"},
	{"AWS_CA_BUNDLE", false, false, "the AWS tools"},
	{"NIX_SSL_CERT_FILE", false, false, "programs from Nix, where it wins over SSL_CERT_FILE"},
	{"NODE_EXTRA_CA_CERTS", true, false, "Node and Bun"},
	{"DENO_CERT", true, false, "Deno"},
	{"npm_config_cafile", false, true, "npm"},
	{"NPM_CONFIG_CAFILE", false, true, "npm"},
	{"pnpm_config_cafile", false, true, "pnpm"},
	{"YARN_HTTPS_CA_FILE_PATH", false, true, "Yarn"},
	{"PIP_CERT", false, true, "pip"},
}

// systemBundles are where systems keep their authorities. The first one found counts.
var systemBundles = []struct{ path, who string }{
	{"/etc/ssl/certs/ca-certificates.crt", "Debian, Ubuntu, Arch, NixOS"},
	{"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "Fedora, RHEL"},
	{"/etc/ssl/ca-bundle.pem", "openSUSE"},
	{"/etc/ssl/cert.pem", "Alpine, macOS"},
}

// CredentialEnv returns a copy of env with the placeholders, and in which
// clients trust the run's authority beside those that they trusted before. The
// files for that go into dir.
func (s *Server) CredentialEnv(env []string, dir string) ([]string, error) {
	if s.authority == nil {
		return env, nil
	}
	var added []string
	for _, c := range s.credentials {
		if c.login == nil {
			added = append(added, c.Env+"="+c.placeholder)
		}
	}
	usual := hostenv.Env(env).Get("SSL_CERT_FILE")
	for _, system := range systemBundles {
		if usual == "" && isFile(system.path) {
			usual = system.path
		}
	}
	bundles := map[string]string{}
	for _, v := range trustVariables {
		source := hostenv.Env(env).Get(v.name)
		if v.overrides && source == "" {
			continue
		}
		if !v.adds {
			source = cmp.Or(source, usual)
		}
		if bundles[source] == "" {
			bundles[source] = filepath.Join(dir, fmt.Sprintf("sbx-ca-%d.pem", len(bundles)))
			if err := s.writeBundle(bundles[source], source); err != nil {
				return nil, fmt.Errorf("write the certificates for credentials: %w: point TMPDIR at a writable folder", err)
			}
		}
		added = append(added, v.name+"="+bundles[source])
	}
	java, err := javaTrust(env, bundles[usual], dir)
	if err != nil {
		return nil, fmt.Errorf("write the certificates for Java: %w: point TMPDIR at a writable folder", err)
	}
	added = append(added, java...)
	others := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return hostenv.Env(added).Get(name) != ""
	})
	return append(others, added...), nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// writeBundle copies certificates alone: the helper can read what the command
// must not, and a file of certificates can hold a key too.
func (s *Server) writeBundle(path, source string) error {
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.authority.cert.Raw})
	for block, rest := pem.Decode(append([]byte(s.config.Authorities), readBundle(source)...)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" || block.Type == "TRUSTED CERTIFICATE" {
			bundle = append(bundle, pem.EncodeToMemory(block)...)
		}
	}
	return writeNew(path, bundle)
}

func writeNew(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Close())
}

// readBundle returns nothing for a file that no client could have used either.
func readBundle(path string) []byte {
	if !isFile(path) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxBundle))
	return text
}

// trustedRoots returns those who vouch for the hosts that get a credential: the system's
// authorities, and those that the user's variables and settings name for any tool.
func (s *Server) trustedRoots() *x509.CertPool {
	s.findRoots.Do(func() {
		more := []byte(s.config.Authorities)
		for _, v := range trustVariables {
			more = append(append(more, '\n'), readBundle(hostenv.Env(s.config.Env).Get(v.name))...)
		}
		if s.roots != nil || len(bytes.TrimSpace(more)) == 0 {
			return
		}
		if s.roots, _ = x509.SystemCertPool(); s.roots == nil { // a system may have none
			s.roots = x509.NewCertPool()
		}
		s.roots.AppendCertsFromPEM(more)
	})
	return s.roots
}
