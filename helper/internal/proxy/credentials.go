package proxy

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/toolconfig"
)

// credential is a binding, with its value and what the command gets instead.
type credential struct {
	policy.Credential
	value, placeholder string
	// login is set if it comes from a tool's settings, and not from a variable.
	login *toolconfig.Login
}

// newCredentials skips a variable that is unset or empty: the command should
// find it so, and do without.
func newCredentials(bindings []policy.Credential, env []string) ([]credential, error) {
	var all []credential
	for _, binding := range bindings {
		value := hostenv.Env(env).Get(binding.Env)
		if strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fmt.Errorf("credential %s holds a line break or another control character, which no header can carry: remove that", binding.Env)
		}
		if i := slices.IndexFunc(all, func(c credential) bool { return c.Env == binding.Env }); i >= 0 {
			all[i].Hosts = slices.Concat(all[i].Hosts, binding.Hosts)
		} else if value != "" {
			all = append(all, credential{Credential: binding, value: value, placeholder: "sbx_placeholder_" + rand.Text()})
		}
	}
	return all, nil
}

// injector exchanges placeholders and values on the way to one host and back.
type injector struct {
	bound []credential

	mu sync.Mutex
	// basic is the last Basic login that was rewritten: as sent, then as it came.
	basic []string
}

// injectorFor returns nil if no credential is bound to t.
func (s *Server) injectorFor(t target) *injector {
	bound := slices.DeleteFunc(slices.Clone(s.credentials), func(c credential) bool { return !c.Covers(t.host, t.port) })
	if len(bound) == 0 {
		return nil
	}
	return &injector{bound: bound}
}

func (i *injector) fill(text string) string {
	for _, c := range i.bound {
		text = strings.ReplaceAll(text, c.placeholder, c.value)
	}
	return text
}

// inject puts the values into a request's headers.
func (i *injector) inject(header http.Header) {
	for name, values := range header {
		for n, value := range values {
			values[n] = i.fill(value)
			scheme, login, _ := strings.Cut(value, " ")
			if name != "Authorization" || !strings.EqualFold(scheme, "Basic") {
				continue
			}
			login = strings.TrimSpace(login)
			plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(login, "="))
			if filled := i.fill(string(plain)); err == nil && filled != string(plain) {
				sent := base64.StdEncoding.EncodeToString([]byte(filled))
				values[n] = scheme + " " + sent
				i.mu.Lock()
				i.basic = []string{sent, login, strings.TrimRight(sent, "="), login}
				i.mu.Unlock()
			}
		}
	}
}

// redactor undoes inject, also where a server has put a value into a URL.
func (i *injector) redactor() *strings.Replacer {
	i.mu.Lock()
	pairs := slices.Clone(i.basic)
	i.mu.Unlock()
	// One value may begin with another.
	longestFirst := func(a, b credential) int { return len(b.value) - len(a.value) }
	for _, c := range slices.SortedFunc(slices.Values(i.bound), longestFirst) {
		if c.isTooShortToRedact() {
			continue
		}
		value := strings.TrimSpace(c.value) // as a header's reader does
		for _, spelling := range []string{c.value, value, url.QueryEscape(value), url.PathEscape(value)} {
			if spelling != "" {
				pairs = append(pairs, spelling, c.placeholder)
			}
		}
	}
	return strings.NewReplacer(pairs...)
}

// redact takes the values out of a response's headers or trailer, and returns
// its status text without them. A nil injector changes nothing.
func (i *injector) redact(status string, headers ...http.Header) string {
	if i == nil {
		return status
	}
	replacer := i.redactor()
	for _, header := range headers {
		for name, values := range header {
			inName := func(c credential) bool {
				return !c.isTooShortToRedact() && strings.Contains(strings.ToLower(name), strings.ToLower(c.value))
			}
			if slices.ContainsFunc(i.bound, inName) {
				delete(header, name)
			}
			for n, value := range values {
				values[n] = replacer.Replace(value)
			}
		}
	}
	return replacer.Replace(status)
}
