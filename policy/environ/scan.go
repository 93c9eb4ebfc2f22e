package environ

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// span is a part of a value.
type span struct{ from, to int }

// runs yields the longest parts of text whose bytes all pass the test.
func runs(text string, test func(byte) bool) iter.Seq[span] {
	return func(yield func(span) bool) {
		for at := 0; at < len(text); at++ {
			if end := skip(text, at, test); end > at {
				if !yield(span{at, end}) {
					return
				}
				at = end
			}
		}
	}
}

// scanner finds the secret parts of one value. Its time is linear in the value's length.
type scanner struct {
	name, text string
	// known is set for a toolchain's own variable. Its flags often hold short random text that is no secret.
	known bool
	found []span
	urls  []span
}

func scan(name, text string, known bool) *scanner {
	s := &scanner{name: name, text: text, known: known}
	if strings.Contains(text, "PRIVATE KEY") {
		s.add(0, len(text))
		return s
	}
	s.findURLs()
	s.findAssignments()
	at := 0
	for _, url := range append(s.urls, span{len(text), len(text)}) {
		s.findBareLogins(at, url.from)
		s.findTokens(at, url.from)
		at = url.to
	}
	return s
}

// add ignores a placeholder, so that a second pass changes nothing.
func (s *scanner) add(from, to int) {
	if from < to && s.text[from:to] != Placeholder(s.name) {
		s.found = append(s.found, span{from, to})
	}
}

// replaced returns the text with a placeholder for each secret part.
func (s *scanner) replaced() string {
	if len(s.found) == 0 {
		return s.text
	}
	slices.SortFunc(s.found, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	at := 0
	for i, part := range s.found {
		if i == 0 || part.from > at {
			out.WriteString(s.text[at:part.from] + Placeholder(s.name))
		}
		at = max(at, part.to)
	}
	return out.String() + s.text[at:]
}

func isBlank(c byte) bool { return c <= ' ' }
func isQuote(c byte) bool { return c == '"' || c == '\'' }

func (s *scanner) findURLs() {
	const mark = "://"
	inScheme := alnumOr("+.")
	for at := 0; ; {
		i := strings.Index(s.text[at:], mark)
		if i < 0 {
			return
		}
		from, body := max(skipBack(s.text, at+i, inScheme), at), at+i+len(mark)
		end := len(s.text)
		if next := strings.Index(s.text[body:], mark); next >= 0 {
			end = max(skipBack(s.text, body+next, inScheme), body)
		}
		at = skip(s.text[:end], body, func(c byte) bool { return !isBlank(c) && c != '"' })
		s.urls = append(s.urls, span{from, at})
		if scheme := strings.ToLower(s.text[from : body-len(mark)]); !strings.HasPrefix(s.text[body:], "/") || strings.Contains(s.text[body:at], "?") {
			s.findInPath(s.findLogin(scheme, body, at), at)
		}
	}
}

// findLogin takes what follows a URL's scheme, and returns where its host starts.
func (s *scanner) findLogin(scheme string, from, to int) (host int) {
	rest := s.text[from:to]
	authority := rest[:strings.IndexAny(rest+"/", "/?#;")]
	_, port, hasColon := strings.CutLast(authority, ":")
	// People leave / and # in a password unescaped. Then no port follows the colon.
	if endsInHost := !hasColon || isNumber(port) || strings.HasSuffix(port, "]") || strings.Contains(authority, "@"); endsInHost {
		rest = authority
	}
	login, _, found := strings.CutLast(rest, "@")
	if !found {
		return from
	}
	user, password, hasPassword := strings.Cut(login, ":")
	s.add(from+len(user)+1, from+len(login))
	// A web server takes a token for a user name, alone or beside a fixed word.
	standsAlone := !hasPassword || password == "" || password == "x-oauth-basic"
	if isWebToken := standsAlone && strings.Contains(scheme, "http"); isWebToken || isGenerated(user) || hasIssuerPrefix(user) {
		s.add(from, from+len(user))
	}
	return from + len(login) + 1
}

// findInPath looks at a URL's path and query, where web hooks and signed links have their secrets.
func (s *scanner) findInPath(host, to int) {
	from := host + strings.IndexAny(s.text[host:to]+"/", "/?#;")
	query := from + strings.IndexAny(s.text[from:to]+"?", "?#;")
	for _, part := range []struct {
		span
		more string
	}{{span{from, query}, "_-%"}, {span{query, to}, "_-%+/."}} {
		for run := range runs(s.text[part.from:part.to], alnumOr(part.more)) {
			if token := s.text[part.from+run.from : part.from+run.to]; isGenerated(token) && !isNumber(token) || hasIssuerPrefix(token) {
				s.add(part.from+run.from, part.from+run.to)
			}
		}
	}
}

// findBareLogins finds user:password@host with no scheme, as proxies and MySQL's driver take it, and Oracle's user/password@host.
func (s *scanner) findBareLogins(from, to int) {
	if !strings.Contains(s.text[from:to], "@") {
		return
	}
	for run := range runs(s.text[from:to], func(c byte) bool { return !isBlank(c) && c != '"' }) {
		login, host, found := strings.CutLast(s.text[from+run.from:from+run.to], "@")
		cut := strings.IndexByte(login, ':')
		if thin := strings.LastIndex(login, ":thin:"); thin >= 0 || cut < 0 && strings.Contains(host, ":") {
			cut = strings.IndexByte(login, '/')
		}
		if !found || cut <= 0 || strings.Contains(login[:cut], "/") || strings.Contains(login[cut+1:], "/") {
			continue
		}
		isNumbered := strings.IndexAny(host, digits) == 0 && strings.Count(host, ".") < 3
		isVersion := host == "" || strings.HasPrefix(host, "sha256:") || isNumbered
		if !isVersion && login[:cut] != "mailto" {
			s.add(from+run.from+cut+1, from+run.from+len(login))
		}
	}
}

// findAssignments finds what follows a credential's name: KEY=x, "key": "x", --key x, Bearer x.
func (s *scanner) findAssignments() {
	text, done := s.text, 0
	for key := range runs(text, alnumOr("_.-")) {
		endsPath := key.from > 0 && strings.IndexByte("/*", text[key.from-1]) >= 0
		if key.from < done || key.to == len(text) || endsPath {
			continue
		}
		name, at := text[key.from:key.to], skip(text, key.to, func(c byte) bool { return isQuote(c) || c == '\\' })
		sign := skip(text, at, isBlank)
		namesScheme := name == "Bearer" || name == "Basic" && key.from == 0
		isScheme := sign > at && namesScheme
		switch {
		case sign == len(text):
			continue
		case text[sign] == '=':
			at = sign + 1
		case text[at] == ':' && at+1 < len(text) && strings.IndexByte("/:*", text[at+1]) < 0 && !s.inAuthority(key.from):
			at++
		case isScheme, sign > at && name[0] == '-' && text[sign] != '-':
		default:
			continue
		}
		// Java's properties start with -D, and Azure's functions take their key as code.
		name = strings.TrimPrefix(name, "-D")
		isCode := name == "code" && key.from > 0 && strings.IndexByte("?&", text[key.from-1]) >= 0
		isLogin := name == "-u" || name == "--user"
		if !isScheme && !isCode && !isLogin && !IsCredentialName(name) {
			continue
		}
		value := s.valueAt(skip(text, at, isBlank), key)
		content := text[value.from:value.to]
		if level, _, isList := strings.Cut(content, ","); isList && len(level) > 1 && isSwitch(level) {
			continue
		}
		if name == "javax.net.ssl.trustStorePassword" && content == "changeit" {
			continue // the JDK's own, which guards only public certificates
		}
		hasPassword := isLogin && strings.Contains(content, ":")
		if hasPassword || isScheme || isCode || isCredential(name, content) {
			s.add(value.from, value.to)
		}
		done = value.to
	}
}

// inAuthority reports the place of a URL's user or host, which a colon follows without assigning anything.
func (s *scanner) inAuthority(at int) bool { return at > 0 && s.text[at-1] == '@' }

// valueAt returns the extent of the value that key is given at an index.
func (s *scanner) valueAt(at int, key span) span {
	text := s.text
	until := func(from int, ends string) span {
		to := from
		for ; to < len(text) && strings.IndexByte(ends, text[to]) < 0; to++ {
			if text[to] == '\\' && to+1 < len(text) {
				to++ // make escapes the spaces in MAKEFLAGS
			}
		}
		return span{from, to}
	}
	var before byte
	if key.from > 0 {
		before = text[key.from-1]
	}
	switch {
	case at < len(text) && isQuote(text[at]):
		return until(at+1, text[at:at+1])
	case before == '?' || before == '&':
		return until(at, "& \t\n\"")
	case before == ';':
		return until(at, ";\n\"")
	case isQuote(before) && !isQuote(text[key.to]):
		return until(at, string(before))
	case strings.HasSuffix(asciiUpper(text[key.from:key.to]), "AUTHORIZATION"):
		return until(at, "\n\"'") // a scheme, a space and the token
	}
	return until(at, " \t\n")
}

// findTokens finds random text outside URLs.
func (s *scanner) findTokens(from, to int) {
	previous := s.name
	for run := range runs(s.text[from:to], alnumOr("+/_.~-")) {
		token, key := s.text[from+run.from:from+run.to], previous
		previous = token
		suspect := (!s.known || isLongEnough(token)) && isGenerated(token)
		if hasIssuerPrefix(token) || suspect && !isPublic(key, token) {
			s.add(from+run.from, from+run.to)
		}
	}
}

// isLongEnough tells a key from a compiler's option, such as -D_GLIBCXX_USE_CXX11_ABI.
func isLongEnough(token string) bool {
	const shortest, shortestRun = 24, 12
	for run := range runs(token, isAlnum) {
		if run.to-run.from >= shortestRun {
			return len(token) >= shortest
		}
	}
	return false
}

// isPublic reports random text that is no secret, by its shape or by the word before it.
func isPublic(key, token string) bool {
	if token[0] == '-' { // such as -I/nix/store/...
		token = token[skip(token, 1, isLetter):]
	}
	isDigest := isHex(token) && endsIn(key, digests)
	isCounter := isNumber(token) && endsIn(key, counters)
	return isFilePath(token) || isHostName(token) || isDigest || isCounter
}
