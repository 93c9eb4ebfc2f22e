package policy

import (
	"encoding/json"
	"strconv"

	"github.com/bmatcuk/doublestar/v4"
)

// exported is what Decide needs of a Resolved.
type exported struct {
	Wire                    Wire
	Rules                   []Rule
	Sockets                 []string
	Workspace, SharedMemory string
	GitHashes               map[string]int
}

// recode passes every path through f. JSON cannot hold bytes that are not UTF-8.
func (e exported) recode(f func(string) string) exported {
	e.Workspace, e.SharedMemory, e.Rules = f(e.Workspace), f(e.SharedMemory), recodeRules(e.Rules, f)
	sockets := make([]string, len(e.Sockets))
	for i, socket := range e.Sockets {
		sockets[i] = f(socket)
	}
	hashes := make(map[string]int, len(e.GitHashes))
	for dir, length := range e.GitHashes {
		hashes[f(dir)] = length
	}
	e.Sockets, e.GitHashes = sockets, hashes
	return e
}

func recodeRules(rules []Rule, f func(string) string) (recoded []Rule) {
	for _, rule := range rules {
		rule.Path, rule.Existing, rule.Except = f(rule.Path), f(rule.Existing), recodeRules(rule.Except, f)
		rule.folded = Fold(rule.Path)
		recoded = append(recoded, rule)
	}
	return recoded
}

// Export returns what another process of sbx needs to take the same decisions.
func (r *Resolved) Export() ([]byte, error) {
	wire, err := r.Policy.Encode()
	if err != nil {
		return nil, err
	}
	return json.Marshal(exported{wire, r.Rules, r.Sockets, r.Workspace, r.SharedMemory, r.GitHashes}.recode(strconv.Quote))
}

// Import reads the result of Export. Only Decide and its kin work on it.
func Import(data []byte) (*Resolved, error) {
	var e exported
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, invalid("exported policy: %w", err)
	}
	e = e.recode(func(quoted string) string {
		text, _ := strconv.Unquote(quoted) // an empty path covers nothing that "/" does not
		return text
	})
	for _, rule := range e.Rules {
		if !doublestar.ValidatePattern(rule.Glob) {
			return nil, invalid("exported glob %q is malformed", rule.Glob)
		}
	}
	p, err := e.Wire.Decode()
	if err != nil {
		return nil, err
	}
	r := &Resolved{Policy: p, Rules: e.Rules, Sockets: e.Sockets, Workspace: e.Workspace, SharedMemory: e.SharedMemory, GitHashes: e.GitHashes}
	r.hosts, err = parseHosts(p.ProxiedHosts())
	return r, err
}
