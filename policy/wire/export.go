package wire

import (
	"encoding/json/v2"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/pattern"
)

// exported is what Decide needs of a Resolved.
type exported struct {
	Policy                  policy.Policy
	Rules                   []policy.Rule
	Sockets                 []string
	Workspace, SharedMemory string
	GitHashes               map[string]int
}

// Export returns what another process of sbx needs to take the same decisions.
func Export(r *policy.Resolved) ([]byte, error) {
	return json.Marshal(exported{r.Policy.WithoutValues(), r.Rules, r.Sockets, r.Workspace, r.SharedMemory, r.GitHashes}, Raw())
}

// Import reads the result of Export, which a confined process may have forged.
// Only Decide and its kin work on what it returns.
func Import(data []byte) (*policy.Resolved, error) {
	var e exported
	if err := json.Unmarshal(data, &e, Raw()); err != nil {
		return nil, policy.Invalid("exported policy: %w", err)
	}
	if err := e.Policy.Validate(); err != nil {
		return nil, err
	}
	r, err := policy.NewResolved(e.Policy)
	if err != nil {
		return nil, err
	}
	r.Sockets, r.Workspace, r.SharedMemory, r.GitHashes = e.Sockets, e.Workspace, e.SharedMemory, e.GitHashes
	for _, rule := range e.Rules {
		if pattern.CheckSize(rule.Glob) != nil || !doublestar.ValidatePattern(rule.Glob) {
			return nil, policy.Invalid("exported glob %q is malformed", rule.Glob)
		}
		r.Rules.Add(rule)
		if rule.Shared {
			r.SharedDirs = append(r.SharedDirs, rule.Path)
		}
	}
	return r, nil
}
