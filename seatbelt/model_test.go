package seatbelt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy"
)

// This file is a model of Seatbelt, for the part of the profile language that
// Compile writes. It panics at anything else, as sandbox-exec would refuse it.

// reading is one answer to each question that reports of Seatbelt leave open.
type reading struct {
	// ignoreCase makes every path filter ignore case, as the volume does.
	ignoreCase bool
	// bytes makes patterns match bytes, not characters.
	bytes bool
	// namedFirst lets a rule that names an operation beat a wildcard.
	namedFirst bool
	// filteredFirst lets a rule with a filter beat one without.
	filteredFirst bool
	// denyFirst lets a deny with a filter beat a later allow.
	denyFirst bool
	// leaky keeps the operations in leaks open despite "deny default".
	leaky bool
}

var leaks = []string{"process-info-pidinfo", "process-info-listpids", "system-fcntl", "file-link", "file-clone", "lsopen", "appleevent-send", "job-creation"}

func readings() []reading {
	var all []reading
	for n := range 1 << 6 {
		all = append(all, reading{n&1 != 0, n&2 != 0, n&4 != 0, n&8 != 0, n&16 != 0, n&32 != 0})
	}
	return all
}

// event is one question that the kernel puts to a profile.
type event struct {
	op   string
	path string // of a file or a unix socket
	// facts are the other filters that hold, as "vnode-type" to "DIRECTORY".
	facts map[string]string
	// proto is tcp or udp, and local and remote are localhost:PORT or other:PORT.
	proto, local, remote string
}

// node is a list, or else a symbol or a string.
type node struct {
	list   []node
	text   string
	quoted bool
}

var lexeme = regexp.MustCompile(`^(?:\s+|;[^\n]*|[()]|#"[^"\n]*"|"[^"\\\n]*"|[A-Za-z0-9_*-]+)`)

func parse(text string) []node {
	stack := [][]node{nil}
	for text != "" {
		word := lexeme.FindString(text)
		if word == "" {
			panic(fmt.Sprintf("cannot read %.40q", text))
		}
		text = text[len(word):]
		top := len(stack) - 1
		switch {
		case word == "(":
			stack = append(stack, nil)
		case word == ")":
			stack[top-1] = append(stack[top-1], node{list: stack[top]})
			stack = stack[:top]
		case word[0] == ';', unicode.IsSpace(rune(word[0])):
		case word[0] == '#', word[0] == '"':
			stack[top] = append(stack[top], node{text: word[strings.IndexByte(word, '"')+1 : len(word)-1], quoted: true})
		default:
			stack[top] = append(stack[top], node{text: word})
		}
	}
	if len(stack) != 1 {
		panic("a list is left open")
	}
	return stack[0]
}

type filter func(event, reading) bool

type statement struct {
	allow  bool
	ops    []string
	filter filter // nil if there is none
}

type model struct {
	statements []statement
	params     map[string]string
	unused     map[string]bool
}

// operations are the names that other projects' profiles are known to use.
var operations = strings.Fields(`default appleevent-send file-clone file-ioctl file-link file-read* file-read-data
	file-read-metadata file-write* file-write-create file-write-data file-write-setugid file-write-mode file-write-owner file-write-flags file-write-xattr file-write-times file-write-unlink iokit-open
	ipc-posix-sem ipc-posix-shm-read* job-creation lsopen mach-lookup network-bind network-inbound network-outbound
	process-exec process-fork process-info* process-info-pidinfo pseudo-tty signal sysctl-read sysctl-write
	system-fcntl system-socket user-preference-read`)

// load reads a profile from sandbox-exec's arguments.
func load(p Profile) *model {
	args := p.Args("true", nil)
	m := &model{params: map[string]string{}, unused: map[string]bool{}}
	for _, arg := range args[2:slices.Index(args, "--")] {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "-D"), "=")
		m.params[name], m.unused[name] = value, true
	}
	forms := parse(args[1])
	if first := forms[0].list; first[0].text != "version" || first[1].text != "1" {
		panic("no version")
	}
	for _, form := range forms[1:] {
		verb, rest := form.list[0].text, form.list[1:]
		s := statement{allow: verb == "allow"}
		for ; len(rest) > 0 && rest[0].list == nil; rest = rest[1:] {
			if s.ops = append(s.ops, rest[0].text); !slices.Contains(operations, rest[0].text) {
				panic("unknown operation " + rest[0].text)
			}
		}
		if verb != "allow" && verb != "deny" || len(s.ops) == 0 {
			panic("unknown rule " + verb)
		}
		if len(rest) > 0 {
			s.filter = m.combine(rest, true)
		}
		m.statements = append(m.statements, s)
	}
	if len(m.unused) > 0 {
		panic(fmt.Sprint("unused parameters ", m.unused))
	}
	return m
}

// combine is OR if decisive is true, and AND if it is false.
func (m *model) combine(nodes []node, decisive bool) filter {
	if len(nodes) == 0 {
		panic("no filters to combine")
	}
	var filters []filter
	for _, n := range nodes {
		filters = append(filters, m.filter(n))
	}
	return func(e event, r reading) bool {
		return slices.ContainsFunc(filters, func(f filter) bool { return f(e, r) == decisive }) == decisive
	}
}

func (m *model) value(n node) string {
	if n.list == nil {
		return n.text
	}
	value, ok := m.params[n.list[1].text]
	if !ok || n.list[0].text != "param" || !n.list[1].quoted {
		panic("unknown parameter " + n.list[1].text)
	}
	delete(m.unused, n.list[1].text)
	return value
}

func (m *model) filter(n node) filter {
	name, args := n.list[0].text, n.list[1:]
	switch name {
	case "require-any", "require-all":
		return m.combine(args, name == "require-any")
	case "local", "remote":
		return m.socketFilter(name, args)
	case "fcntl-command":
		return func(e event, _ reading) bool {
			return slices.ContainsFunc(args, func(arg node) bool { return arg.text == e.facts[name] })
		}
	}
	if len(args) != 1 {
		panic(name + " takes one argument")
	}
	if name == "require-not" {
		inner := m.filter(args[0])
		return func(e event, r reading) bool { return !inner(e, r) }
	}
	value := m.value(args[0])
	switch name {
	case "literal", "subpath":
		if !strings.HasPrefix(value, "/") || value != "/" && strings.HasSuffix(value, "/") {
			panic("bad path " + value)
		}
		return func(e event, r reading) bool {
			p, dir := e.path, value
			if r.ignoreCase {
				p, dir = policy.Fold(p), policy.Fold(dir)
			}
			return p == dir || name == "subpath" && policy.Within(p, dir)
		}
	case "regex":
		match := matcher(value)
		return func(e event, r reading) bool { return e.path != "" && match(e.path, r) }
	case "sysctl-name-regex":
		match := matcher(value)
		return func(e event, r reading) bool { return match(e.facts["sysctl-name"], r) }
	case "sysctl-name-prefix", "ipc-posix-name-prefix", "xpc-service-name-prefix":
		return func(e event, _ reading) bool {
			fact, ok := e.facts[strings.TrimSuffix(name, "-prefix")]
			return ok && strings.HasPrefix(fact, value)
		}
	case "extension", "global-name", "ioctl-command", "iokit-registry-entry-class", "ipc-posix-name",
		"local-name", "socket-domain", "sysctl-name", "target", "vnode-type":
		return func(e event, _ reading) bool { return e.facts[name] == value }
	}
	panic("unknown filter " + name)
}

func (m *model) socketFilter(end string, args []node) filter {
	kind, want := args[0].text, "*:*"
	if kind == "unix-socket" {
		return m.filter(args[1])
	}
	if len(args) > 1 {
		want = args[1].text
	}
	wantHost, wantPort, _ := strings.Cut(want, ":")
	if wantHost != "*" && wantHost != "localhost" || kind != "ip" && kind != "tcp" {
		panic("bad address " + want)
	}
	return func(e event, _ reading) bool {
		host, port, ok := strings.Cut(map[string]string{"local": e.local, "remote": e.remote}[end], ":")
		return ok && (kind == "ip" || kind == e.proto) && (wantHost == "*" || wantHost == host) && (wantPort == "*" || wantPort == port)
	}
}

// plainSyntax is a pattern without the forms that Seatbelt might not know, or
// might read in another way: \d, {n}, the dot, escapes inside brackets.
var plainSyntax = regexp.MustCompile(`^(?:\\[\\.+*?()|\[\]{}^$]|\[\^?[ -Z_-~]+\]|[^\\.\[\]{}])*$`)

func matcher(pattern string) func(string, reading) bool {
	if !plainSyntax.MatchString(pattern) {
		panic("pattern outside the known syntax: " + pattern)
	}
	widen := func(s string) string {
		runes := make([]rune, len(s))
		for i := range len(s) {
			runes[i] = rune(s[i])
		}
		return string(runes)
	}
	compiled := map[reading]*regexp.Regexp{}
	return func(text string, r reading) bool {
		// To ignore case, Seatbelt would have to decode characters.
		r = reading{ignoreCase: r.ignoreCase, bytes: r.bytes && !r.ignoreCase}
		source := pattern
		if r.bytes {
			source, text = widen(source), widen(text)
		} else if r.ignoreCase {
			source = "(?i)" + source
		}
		if compiled[r] == nil {
			compiled[r] = regexp.MustCompile(source)
		}
		return compiled[r].MatchString(text)
	}
}

// allows returns the verdict of the strongest rule that matches, and of those the last.
func (m *model) allows(e event, r reading) bool {
	allowed, best := r.leaky && slices.Contains(leaks, e.op), -1
	for _, s := range m.statements {
		named := slices.Contains(s.ops, e.op)
		wild := slices.ContainsFunc(s.ops, func(op string) bool {
			prefix, ok := strings.CutSuffix(op, "*")
			return ok && strings.HasPrefix(e.op, prefix)
		})
		if !named && !wild || s.filter != nil && !s.filter(e, r) {
			continue
		}
		strength := 0
		for _, wins := range []bool{r.namedFirst && named, r.filteredFirst && s.filter != nil, r.denyFirst && s.filter != nil && !s.allow} {
			if strength *= 2; wins {
				strength++
			}
		}
		if strength >= best {
			allowed, best = s.allow, strength
		}
	}
	if best < 0 && !slices.ContainsFunc(m.statements, func(s statement) bool { return !s.allow && s.ops[0] == "default" }) {
		return true
	}
	return allowed
}

// onFile is an event about a file of the given vnode type. The kernel has
// followed the symlinks at the top of the tree by then.
func onFile(op, path, kind string) event {
	if top, _, _ := strings.Cut(path[1:], "/"); top == "tmp" || top == "var" || top == "etc" {
		path = "/private" + path
	}
	return event{op: op, path: path, facts: map[string]string{"vnode-type": kind}}
}
