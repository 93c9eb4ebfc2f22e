package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// The command "sites FILE" serves api.test and other.test, with and without TLS,
// behind a next hop on loopback. It sets the variables that lead there and that
// trust them. Each request adds "SCHEME HOST LOGIN" to FILE, and gets its
// Authorization back as X-Echo; one for a git repository is asked to log in.
//
// The program "goget URL VARIABLE" is a Go client that sends a bearer token.
func init() {
	commands["sites"] = command(1, cmdSites)
	programs["goget"] = func(args []string) error {
		req, err := http.NewRequest(http.MethodGet, args[0], nil)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+os.Getenv(args[1]))
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		return resp.Write(os.Stdout)
	}
}

func cmdSites(ts *testscript.TestScript, args []string) {
	seen, err := os.OpenFile(ts.MkAbs(args[0]), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	ts.Check(err)
	ts.Defer(func() { _ = seen.Close() })
	serveSites(ts, func(w http.ResponseWriter, r *http.Request) {
		scheme, login := "http", r.Header.Get("Authorization")
		if r.TLS != nil {
			scheme = "https"
		}
		w.Header().Set("X-Echo", login)
		if user, password, ok := r.BasicAuth(); ok {
			login = user + ":" + password
		}
		_, _ = fmt.Fprintln(seen, scheme, r.Host, login)
		if login == "" && r.URL.RawQuery == "service=git-upload-pack" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

// serveSites sets all_proxy to a next hop that leads to site, and SSL_CERT_FILE to the site's authority.
func serveSites(ts *testscript.TestScript, site http.HandlerFunc) {
	secure := httptest.NewUnstartedServer(site)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certified(ts, ts.Getenv("O")+"/sites.pem")}}
	secure.TLS.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		time.Sleep(50 * time.Millisecond) // Yarn on Node 26 takes a quicker answer for a hang-up
		return nil, nil
	}
	secure.StartTLS()
	hop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			site(w, r)
		} else if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
			tunnel(client, secure.Listener.Addr().String())
		}
	}))
	ts.Defer(func() {
		hop.Close()
		secure.Close()
	})
	ts.Setenv("all_proxy", hop.URL)
	ts.Setenv("SSL_CERT_FILE", ts.Getenv("O")+"/sites.pem")
}

func tunnel(client net.Conn, to string) {
	defer client.Close()
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// certified writes an authority to file. Some clients take no authority's own certificate from a server.
func certified(ts *testscript.TestScript, file string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ts.Check(err)
	from, to := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "the sites"}, NotBefore: from, NotAfter: to, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, &x509.Certificate{Subject: pkix.Name{CommonName: "the sites"}}, &key.PublicKey, key)
	ts.Check(err)
	ts.Check(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644))
	authority, err := x509.ParseCertificate(der)
	ts.Check(err)
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "a site"}, DNSNames: []string{"api.test", "other.test"}, NotBefore: from, NotAfter: to}
	der, err = x509.CreateCertificate(rand.Reader, leaf, authority, &key.PublicKey, key)
	ts.Check(err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}
