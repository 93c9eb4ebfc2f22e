package proxy

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // the format's checksum
	"encoding/binary"
	"encoding/pem"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// javaTrust returns the variable that has Java trust a bundle, which it cannot read as it is,
// and its own list too. A store that the user has named stays.
func javaTrust(env hostenv.Env, bundle, dir string) ([]string, error) {
	const variable, option = "JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStore="
	own := javaList(env)
	if own == "" || strings.Contains(env.Get(variable), option) {
		return nil, nil
	}
	certs := certificatesIn(readBundle(own))
	for block, rest := pem.Decode(readBundle(bundle)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certs = append(certs, block.Bytes)
		}
	}
	store := filepath.Join(dir, "sbx-ca.jks")
	value := strings.TrimSpace(env.Get(variable) + ` "` + option + store + `"`)
	return []string{variable + "=" + value}, writeNew(store, keyStore(certs))
}

// javaList returns where the user's Java would keep its authorities, or "" if there is no Java.
func javaList(env hostenv.Env) string {
	for _, dir := range append([]string{env.Get("JAVA_HOME") + "/bin"}, filepath.SplitList(env.Get("PATH"))...) {
		if filepath.IsAbs(dir) && isFile(dir+"/java") {
			return filepath.Dir(filepath.Dir(realpath.Of(dir+"/java"))) + "/lib/security/cacerts"
		}
	}
	return ""
}

// certificatesIn finds the certificates in a store of either of Java's formats, which both
// hold them as they are. One starts with two long sequences and version 3: see RFC 5280, 4.1.
func certificatesIn(store []byte) (certs [][]byte) {
	const sequence, version, head = "\x30\x82", "\xa0\x03\x02\x01\x02", 4
	for at := 2 * head; at < len(store); at++ {
		next := bytes.Index(store[at:], []byte(version))
		if next < 0 {
			break
		}
		at += next
		cert := store[at-2*head:]
		size := head + int(binary.BigEndian.Uint16(cert[2:]))
		if string(cert[:2]) == sequence && string(cert[head:head+2]) == sequence && size <= len(cert) {
			certs = append(certs, cert[:size])
		}
	}
	return certs
}

// keyStore writes the format of sun.security.provider.JavaKeyStore, with Java's usual password.
func keyStore(certs [][]byte) []byte {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	var store []byte
	number := func(n uint32) { store = binary.BigEndian.AppendUint32(store, n) }
	text := func(s string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(uint32(len(certs)))
	for i, cert := range certs {
		number(trustedEntry)
		text(strconv.Itoa(i))
		store = binary.BigEndian.AppendUint64(store, 0) // when it was added
		text("X.509")
		number(uint32(len(cert)))
		store = append(store, cert...)
	}
	sum := sha1.Sum(append([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), store...)) //nolint:gosec // likewise
	return append(store, sum[:]...)
}
