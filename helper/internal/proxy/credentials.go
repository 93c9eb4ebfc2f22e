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
)

// credential is a binding, with its value and what the command gets instead.
type credential struct {
	policy.Credential
	value, placeholder string
}

// newCredentials skips a variable that is unset or empty: the command should
// find it so, and do without.
func newCredentials(bindings []policy.Credential, env []string) ([]credential, error) {
	var all []credential
	for _, binding := range bindings {
		value := policy.Getenv(env, binding.Env)
		if strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fmt.Errorf("credential %s holds a line break or another control character, which no header can carry: remove that", binding.Env)
		}
		if i := slices.IndexFunc(all, func(c credential) bool { return c.Env == binding.Env }); i >= 0 {
			all[i].Hosts = slices.Concat(all[i].Hosts, binding.Hosts)
		} else if value != "" {
			all = append(all, credential{binding, value, "sbx_placeholder_" + rand.Text()})
		}
	}
	return all, nil
}

// swapper exchanges placeholders and values on the way to one host and back.
type swapper struct {
	bound []credential

	mu sync.Mutex
	// basic is the last Basic login that was rewritten: as sent, then as it came.
	basic []string
}

// swapperFor returns nil if no credential is bound to t.
func (s *Server) swapperFor(t target) *swapper {
	bound := slices.DeleteFunc(slices.Clone(s.credentials), func(c credential) bool { return !c.Covers(t.host, t.port) })
	if len(bound) == 0 {
		return nil
	}
	return &swapper{bound: bound}
}

func (s *swapper) fill(text string) string {
	for _, c := range s.bound {
		text = strings.ReplaceAll(text, c.placeholder, c.value)
	}
	return text
}

// reveal puts the values into a request's headers.
func (s *swapper) reveal(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			values[i] = s.fill(value)
			scheme, login, _ := strings.Cut(value, " ")
			if name != "Authorization" || !strings.EqualFold(scheme, "Basic") {
				continue
			}
			login = strings.TrimSpace(login)
			plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(login, "="))
			if filled := s.fill(string(plain)); err == nil && filled != string(plain) {
				sent := base64.StdEncoding.EncodeToString([]byte(filled))
				values[i] = scheme + " " + sent
				s.mu.Lock()
				s.basic = []string{sent, login, strings.TrimRight(sent, "="), login}
				s.mu.Unlock()
			}
		}
	}
}

// concealer undoes reveal, also where a server has put a value into a URL.
func (s *swapper) concealer() *strings.Replacer {
	s.mu.Lock()
	pairs := slices.Clone(s.basic)
	s.mu.Unlock()
	// One value may begin with another.
	for _, c := range slices.SortedFunc(slices.Values(s.bound), func(a, b credential) int { return len(b.value) - len(a.value) }) {
		value := strings.TrimSpace(c.value) // as a header's reader does
		for _, spelling := range []string{c.value, value, url.QueryEscape(value), url.PathEscape(value)} {
			if spelling != "" {
				pairs = append(pairs, spelling, c.placeholder)
			}
		}
	}
	return strings.NewReplacer(pairs...)
}

// conceal takes the values out of a response's headers or trailer, and returns
// its status text without them. A nil swapper changes nothing.
func (s *swapper) conceal(status string, headers ...http.Header) string {
	if s == nil {
		return status
	}
	replacer := s.concealer()
	for _, header := range headers {
		for name, values := range header {
			if slices.ContainsFunc(s.bound, func(c credential) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(c.value)) }) {
				delete(header, name)
			}
			for i, value := range values {
				values[i] = replacer.Replace(value)
			}
		}
	}
	return replacer.Replace(status)
}
