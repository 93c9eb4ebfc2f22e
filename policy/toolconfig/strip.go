package toolconfig

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// stripper takes the secrets out of one file.
type stripper struct {
	*planner
	*file
	// source is where the file lies, as it was named.
	source string
	// inWorkspace is set if an earlier command may have written the file. It then
	// gets no secret from the environment, and vouches for no server.
	inWorkspace bool
	depth       int
	// found is set once something has been withheld.
	found bool
}

// strip returns what may be kept of the nodes beneath from. The original stays
// whole, since a secret's owner is found among the settings around it.
func (s *stripper) strip(from *node) (kept []*node) {
	for _, n := range from.children {
		if n.is(s.proxies) && s.policy.Policy.UsesProxy() {
			s.strip(&node{children: n.children})
			s.found = s.found || !n.isGroup() && s.value(n) != n.value
			continue
		}
		c := &node{kind: n.kind, key: s.key(n)}
		if n.isGroup() {
			if c.children = s.strip(n); len(c.children) == 0 && len(n.children) > 0 {
				continue
			}
		} else if c.value = s.value(n); c.value == leftOut && n.kind == attribute {
			return nil // the element makes no sense without it
		} else if c.value == leftOut {
			continue
		} else if c.value != n.value && c.kind == literal {
			c.kind = quoted
		}
		kept = append(kept, c)
	}
	return kept
}

// leftOut is no setting's value, since a file with a NUL in it is not read.
const leftOut = "\x00"

// key may be a URL, as in git's [url "https://TOKEN@HOST/"].
func (s *stripper) key(n *node) string {
	key := s.logins(n.key)
	if strings.HasPrefix(key, "//") { // npm's //HOST/:_authToken is a name, with no value in it
		server, name, _ := strings.CutLast(key, ":")
		if !n.isGroup() {
			return s.scrub(server) + ":" + s.scrub(name)
		}
	}
	if dir, ok := strings.CutPrefix(key, "gitdir:./"); ok {
		return "gitdir:" + s.absolute(dir)
	}
	return s.scrub(key)
}

// value returns the setting's value in the copy, or leftOut.
func (s *stripper) value(n *node) string {
	name := n.name()
	switch {
	case isSwitch(n.value), n.is(public) && !strings.Contains(n.value, "PRIVATE KEY"):
		return n.value
	case n.is(s.authorities):
		return s.authority(n.value)
	case n.is(gitIncludes):
		return s.include(n.value)
	case n.is(s.harmless):
	case isSecretName(name), n.is(s.secrets), isUserName(name):
		return s.secret(n)
	case n.is(s.free) && !isPlain(n.value):
		s.found = true
		return withheld
	case strings.HasPrefix(n.value, "/") && realpath.Exists(n.value): // Nix's paths look random
		return n.value
	case n.is("*proxy") && strings.Contains(n.value, "@") && !strings.Contains(n.value, "://"):
		s.found = true
		return n.value[strings.LastIndexByte(n.value, '@')+1:]
	}
	return s.scrub(s.logins(n.value))
}

func (s *stripper) scrub(text string) string {
	scrubbed := scrub(text)
	s.found = s.found || scrubbed != text
	return scrubbed
}

// secret returns a placeholder if the proxy will put the value in its place.
func (s *stripper) secret(n *node) string {
	name := n.name()
	value, passed := s.expand(n.value)
	if passed {
		return n.value
	}
	server := ""
	if s.owner != nil && !n.is("*key *keyfile *passphrase") { // no request carries these
		server = s.owner(s, n)
	}
	if isUserName(name) && !isSecretName(name) && value != "" && !looksSecret(value) {
		return value
	}
	s.found = true
	// The proxy sees a login as the tool sends it, so a placeholder is encoded like the value.
	login, prefix, encode := Login{Value: value, Bearer: name == "_authToken"}, "", func(text string) string { return text }
	switch plain, err := base64.StdEncoding.DecodeString(value); {
	case err == nil && (name == "_auth" || name == "_password" || name == "npmAuthIdent"):
		login.Value, encode = string(plain), func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	case name == "extraheader":
		header, rest, _ := strings.Cut(value, ":")
		login.Value, prefix = strings.TrimSpace(rest), scrub(header)+": "
	}
	isPair := name == "_auth" || name == "npmAuthIdent"
	if placeholder := s.bind(server, login, isPair, s.challenged); placeholder != "" {
		return prefix + encode(placeholder)
	}
	if n.is(s.free) { // a build script stops at a property that is missing
		return withheld
	}
	return leftOut
}

// logins replaces the logins of the URLs in text by placeholders, or removes them.
func (s *stripper) logins(text string) string {
	return replaceLogins(text, func(server, written string) string {
		user, password, _ := strings.Cut(written, ":")
		user, userPassed := s.expand(user)
		password, passwordPassed := s.expand(password)
		if passwordPassed || userPassed && password == "" {
			return written
		}
		s.found = true
		// Either part can be the token, so they are exchanged together.
		return s.bind(server, Login{Value: unescape(user) + ":" + unescape(password)}, true, false)
	})
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// references are the ways in which tools name a variable in place of a value.
var references = []struct{ before, after, who string }{
	{"${env.", "}", "Maven"}, {"${", "?}", "npm"}, {"${", ":-}", "Yarn"}, {"${", "-}", "Yarn"}, {"${", "}", "npm, Yarn"},
	{"%", "%", "NuGet"}, {"$", "", "Bun"},
}

// expand returns the value of the variable that text names, if it names one, and
// whether the command has that variable anyway.
func (s *stripper) expand(text string) (value string, passed bool) {
	for _, r := range references {
		name, hasStart := strings.CutPrefix(text, r.before)
		name, hasEnd := strings.CutSuffix(name, r.after)
		isName := name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
		switch {
		case !hasStart || !hasEnd || !isName:
		case s.policy.Policy.Passes(name), s.policy.Policy.Binds(name):
			return "", s.env.Get(name) != ""
		case s.inWorkspace:
			return "", false
		default:
			s.Needs = append(s.Needs, name)
			return s.env.Get(name), false
		}
	}
	return text, false
}

// bind returns the placeholder of a login to server, or "" if the tool had better send none.
func (pl *planner) bind(server string, login Login, isPair, challenged bool) string {
	host, port, ok := secureServer(server)
	unfitForHeader := strings.Trim(login.Value, ":") == "" || strings.ContainsFunc(login.Value, unicode.IsControl)
	if !ok || unfitForHeader || pl.noLogins {
		return ""
	}
	pl.placeholders++
	// The end keeps one placeholder from being the start of another.
	login.Placeholder = fmt.Sprintf("sbx-login-%d-x", pl.placeholders)
	if isPair {
		login.Placeholder += ":x"
	}
	if pl.mayReach(host, port) {
		login.Host, login.Port = host, port
		_, login.Path, _ = strings.Cut(server[strings.Index(server, "//")+2:], "/")
		pl.Logins = append(pl.Logins, login)
	} else if !challenged {
		return ""
	}
	return login.Placeholder
}

func (s *stripper) absolute(name string) string {
	return hostenv.Absolute(name, s.source[:strings.LastIndexByte(s.source, '/')], s.home)
}

// authority takes a file of certificates, or the certificates themselves. Where the
// proxy ends TLS, they join those that sbx names, and the setting has to make way.
func (s *stripper) authority(value string) string {
	inline := isCertificates(value)
	if !inline && (looksSecret(value) && !realpath.Exists(s.absolute(value))) {
		s.found = true
		return leftOut
	}
	if s.inWorkspace || !s.mayDownload() && inline {
		return value
	}
	text := value
	if !inline {
		at := s.Follow(s.absolute(value))
		if !s.mayDownload() && s.insideHome(at.Path) {
			return leftOut // some tools open it at once, and the home may be closed
		} else if !s.mayDownload() || s.access(at) != copied {
			return value
		}
		text, _ = realpath.ReadFile(at.Path, maxBundle) // what cannot be read vouches for nobody
		text = certificates(text)
	}
	s.Authorities += strings.TrimSpace(text) + "\n"
	switch {
	case s.intercepts:
		return leftOut
	case inline:
		return value
	}
	name := fmt.Sprintf("authorities-%d.pem", len(s.Copies))
	s.Copies = append(s.Copies, Copy{Name: name, Text: text})
	return dirMark + "/" + name
}

const gitIncludes = "include/*/path includeif/*/path"

// include copies a file that git's config includes, and returns its new name.
func (s *stripper) include(value string) string {
	const maxDepth = 10 // git's own bound
	source := s.absolute(value)
	at := s.Follow(source)
	switch access := s.access(at); {
	case access == direct:
		return source
	case access == none, s.depth == maxDepth, s.inWorkspace, len(s.Copies) > maxCopies:
		return leftOut
	}
	i := len(s.Copies)
	s.Copies = append(s.Copies, Copy{Name: fmt.Sprintf("%s-%d", s.copy, i)})
	text := s.text(s.file, s.read(s.file, source, at, s.depth+1))
	s.Copies[i].Text = text
	return s.Copies[i].Name
}

// firstOf returns the first of the settings of n that is set.
func firstOf(n *node, keys ...string) string {
	values := slices.Clone(keys)
	for i, key := range keys {
		values[i] = n.get(key)
	}
	return cmp.Or(values...)
}
