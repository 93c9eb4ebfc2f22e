package proxy

import (
	"cmp"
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
	who  string
}{
	{"SSL_CERT_FILE", false, "OpenSSL, and so Python, Ruby and wget; Go; uv"},
	{"CURL_CA_BUNDLE", false, "curl"},
	{"GIT_SSL_CAINFO", false, "git"},
	{"REQUESTS_CA_BUNDLE", false, "requests and pip, which carry their own list"},
	{"CARGO_HTTP_CAINFO", false, "cargo"},
	{"AWS_CA_BUNDLE", false, "the AWS tools"},
	{"NIX_SSL_CERT_FILE", false, "programs from Nix, where it wins over SSL_CERT_FILE"},
	{"NODE_EXTRA_CA_CERTS", true, "Node and Bun"},
	{"DENO_CERT", true, "Deno"},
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
		added = append(added, c.Env+"="+c.placeholder)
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
	for block, rest := pem.Decode(readBundle(source)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" || block.Type == "TRUSTED CERTIFICATE" {
			bundle = append(bundle, pem.EncodeToMemory(block)...)
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	_, err = file.Write(bundle)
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
