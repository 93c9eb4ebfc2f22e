package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/policy/bounded"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
)

// Load reads the sources. It writes nothing. An error that is a file's fault
// names its line, and matches policy.ErrInvalid.
func Load(s Sources) (*Config, error) {
	// A file may be a pipe, whose writer can take any time.
	limit := s.Flags.Limits.Timeout
	c, err := bounded.Wait(limit, func() (*Config, error) { return load(s) })
	if errors.Is(err, bounded.ErrTimeout) {
		err = fmt.Errorf("reading the settings and env files took over %v: end whatever writes them, or raise --timeout", limit)
	}
	return c, err
}

func load(s Sources) (*Config, error) {
	env, named := s.environ(), s.Workspace != ""
	s.Workspace = cmp.Or(s.Workspace, s.Dir)
	files, read, err := s.files(env)
	if err != nil {
		return nil, err
	}
	if top := claimedTop(files); !named && top != nil {
		// Relative paths start at the workspace, so the files above it are read from there.
		if s.Workspace, named = filepath.Dir(top.name), true; top.up != "" {
			if files, read, err = s.filesAgain(env, files); err != nil {
				return nil, err
			}
		}
	}
	c, err := s.load(env, files, read)
	if err != nil {
		return nil, err
	}
	if c.Workspace = s.Workspace; !named {
		err = checkUnnamed(c, env)
	}
	return c, err
}

// claimedTop returns the nearest trusted project file that has workspace = ".", or nil.
func claimedTop(files []*file) *file {
	for _, f := range slices.Backward(files) {
		if f.role == projectFile && !f.untrusted && slices.ContainsFunc(f.entries, func(e entry) bool { return e.key.name == "workspace" }) {
			return f
		}
	}
	return nil
}

// filesAgain is files for another workspace. A named file may be a pipe, which can be read only once.
func (s Sources) filesAgain(env hostenv.Env, before []*file) ([]*file, []string, error) {
	named := before[len(before)-1]
	if s.File == "" || realpath.Lstat(realpath.Of(named.name)).IsFile() || !filepath.IsAbs(named.name) && realpath.Lstat(named.name).IsFile() {
		return s.files(env)
	}
	s.File = ""
	files, read, err := s.files(env)
	return append(files, named), read, err
}

func checkUnnamed(c *Config, env hostenv.Env) error {
	dir, err := realpath.Absolute(c.Workspace)
	if err != nil {
		return nil //nolint:nilerr // a workspace that cannot be found is for the run to refuse
	}
	return resolve.CheckUnnamed(c.Policy, resolve.Host{Workspace: dir, Env: env})
}
