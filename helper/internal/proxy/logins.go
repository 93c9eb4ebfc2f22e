package proxy

import (
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/toolconfig"
)

// A login from a tool's settings is sent without the user having asked for that, so it only
// reads. Otherwise, allowing a registry would let every install script publish in the user's name.

const loginOnlyReads = "a login from your settings only downloads; to upload, bind a variable with [credentials]"

var errLoginOnlyReads = errors.New(loginOnlyReads)

// readingPosts are the ends of the paths to which a POST changes nothing.
var readingPosts = []struct{ end, who string }{
	{"/git-upload-pack", "git fetch"},
	{"/-/npm/v1/security/advisories/bulk", "npm audit"},
	{"/-/npm/v1/security/audits", "pnpm audit and yarn audit"},
	{"/-/npm/v1/security/audits/quick", "npm audit"},
}

func loginCredentials(logins []toolconfig.Login) (all []credential) {
	for _, login := range logins {
		host := net.JoinHostPort(login.Host, strconv.Itoa(int(login.Port)))
		all = append(all, credential{policy.Credential{Hosts: []string{host}}, login.Value, login.Placeholder, &login})
	}
	return all
}

// isTooShortToRedact reports a password that ordinary headers could hold by chance.
func (c credential) isTooShortToRedact() bool {
	const shortest = 8
	return c.login != nil && len(c.value) < shortest
}

// awaitClient holds back the answer to a TLS hello for about a round trip to a registry. Node 26 takes
// an answer that is there before its next tick for a hang-up, which fails Yarn on a busy machine.
func (i *injector) awaitClient() {
	if slices.ContainsFunc(i.bound, func(c credential) bool { return c.login != nil }) {
		time.Sleep(25 * time.Millisecond)
	}
}

func onlyReads(req *http.Request) bool {
	for _, post := range readingPosts {
		if req.Method == http.MethodPost && strings.HasSuffix(req.URL.EscapedPath(), post.end) {
			return true
		}
	}
	return req.Method == http.MethodGet || req.Method == http.MethodHead
}

// prepareLogins reports whether the request may have its placeholders filled.
// One that comes with no login gets the placeholder of its registry's token.
func (i *injector) prepareLogins(req *http.Request) bool {
	if !onlyReads(req) {
		return !slices.ContainsFunc(i.bound, func(c credential) bool { return c.login != nil && c.isIn(req.Header) })
	}
	var nearest *toolconfig.Login
	for _, c := range i.bound {
		covers := c.login != nil && c.login.Bearer && policy.Within(req.URL.Path, "/"+strings.Trim(c.login.Path, "/"))
		if covers && (nearest == nil || len(c.login.Path) > len(nearest.Path)) {
			nearest = c.login
		}
	}
	if nearest != nil && req.Header.Get("Authorization") == "" {
		req.Header.Set("Authorization", "Bearer "+nearest.Placeholder)
	}
	return true
}

// isIn reports whether inject would put the value into the header.
func (c credential) isIn(header http.Header) bool {
	for _, values := range header {
		for _, value := range values {
			_, login, _ := strings.Cut(value, " ")
			plain, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(login), "=")) // most are no Basic login
			if strings.Contains(value, c.placeholder) || strings.Contains(string(plain), c.placeholder) {
				return true
			}
		}
	}
	return false
}
