package environ_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/environ"
)

func readSet(t *testing.T, name string) (entries []string) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
}

// seen returns what the command gets of one variable, by way of the helper.
func seen(entry string) string {
	var r policy.Resolved
	name, _, _ := strings.Cut(entry, "=")
	return environ.ForCommand(&r, environ.ForHelper(r.Policy, []string{entry})).Get(name)
}

func TestOrdinaryVariablesPass(t *testing.T) {
	for set, percent := range map[string]int{"tuning-ordinary": 100, "ordinary": 95} {
		entries, passed := readSet(t, set), 0
		for _, entry := range entries {
			if _, value, _ := strings.Cut(entry, "="); seen(entry) == value {
				passed++
			} else {
				t.Logf("withheld: %s", entry)
			}
		}
		if t.Logf("%s: %d of %d pass", set, passed, len(entries)); passed*100 < percent*len(entries) {
			t.Errorf("%s: fewer than %d%% pass", set, percent)
		}
	}
}

func TestNoSecretPasses(t *testing.T) {
	marked, unmark := regexp.MustCompile("«(.*?)»"), strings.NewReplacer("«", "", "»", "")
	for _, set := range []string{"tuning-secret", "secret"} {
		entries := readSet(t, set)
		for _, entry := range entries {
			got, secrets := seen(unmark.Replace(entry)), marked.FindAllStringSubmatch(entry, -1)
			if len(secrets) == 0 || slices.ContainsFunc(secrets, func(m []string) bool { return showsPartOf(got, m[1]) }) {
				t.Errorf("%s: %s gives %s", set, entry, got)
			}
		}
		t.Logf("%s: %d secrets", set, len(entries))
	}
}

// showsPartOf finds any eight characters of the secret in a row.
func showsPartOf(value, secret string) bool {
	value = regexp.MustCompile(`sbx-withheld-\w+`).ReplaceAllString(value, " ")
	n := min(len(secret), 8)
	for i := range len(secret) - n + 1 {
		if strings.Contains(value, secret[i:i+n]) {
			return true
		}
	}
	return false
}

func TestRandomKeysAreWithheld(t *testing.T) {
	const tries = 20_000
	for format, encode := range map[string]func([]byte) string{
		"hex":       func(b []byte) string { return hex.EncodeToString(b[:16]) },
		"base64":    base64.StdEncoding.EncodeToString,
		"base64url": base64.RawURLEncoding.EncodeToString,
		"base32":    func([]byte) string { return rand.Text() },
	} {
		passed, key := 0, make([]byte, 24)
		for range tries {
			rand.Read(key)
			if text := encode(key); environ.Redact("X", text) == text {
				passed++
			}
		}
		// Now and then random text reads like words.
		if t.Logf("%s: %d of %d pass", format, passed, tries); passed > tries/200 {
			t.Errorf("%s: too many pass", format)
		}
	}
}

func TestRedactKeepsTheRest(t *testing.T) {
	for entry, want := range map[string]string{
		"A=postgres://app:pw@db/app?sslmode=require": "postgres://app:_@db/app?sslmode=require",
		"A=https://a.test/simple?key=x&page=2":       "https://a.test/simple?key=_&page=2",
		"GOPROXY=https://tok@a.test,direct":          "https://_@a.test,direct",
		"MAVEN_OPTS=-Dapi.key=x -Xmx1g":              "-Dapi.key=_ -Xmx1g",
		"http_proxy=me:pw@a.test:3128":               "me:_@a.test:3128",
		"A=--password x -v":                          "_",
		"A_TOKEN=word":                               "_",
	} {
		name, value, _ := strings.Cut(entry, "=")
		if got := environ.Redact(name, value); got != strings.ReplaceAll(want, "_", environ.Placeholder(name)) || environ.Redact(name, got) != got {
			t.Errorf("%s: got %s", entry, got)
		}
	}
}

func TestLongValuesTakeLinearTime(t *testing.T) {
	for _, unit := range []string{"a", "://", "a://b ", "key=", "a:b@", "a ", `"key":"`, "-u ", "a://b:c/", "key=1 "} {
		began := time.Now()
		if environ.Redact("CFLAGS", strings.Repeat(unit, 1<<20/len(unit))); time.Since(began) > 5*time.Second {
			t.Errorf("%q took %v", unit, time.Since(began))
		}
	}
}

func FuzzRedact(f *testing.F) {
	f.Add("A", `https://u:p@h/p?key=x "token": 'y' a:b@c --key z`)
	f.Fuzz(func(t *testing.T, name, value string) {
		if got := environ.Redact(name, value); got != value && !strings.Contains(got, environ.Placeholder(name)) {
			t.Errorf("got %q", got)
		}
	})
}
