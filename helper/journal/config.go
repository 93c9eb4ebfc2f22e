//go:build linux && (amd64 || arm64)

package journal

import (
	"cmp"
	"math"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// NewConfig describes a run under p, but for what it Covers. env is the helper's environment.
func NewConfig(p policy.Policy, env hostenv.Env, workspace, id string, command []string) Config {
	return Config{
		Store: Store{Root: env.JournalDir(), Workspace: workspace}, ID: id, Command: command, Policy: p, Env: env,
		MaxSize: int64(min(cmp.Or(p.UndoSize, policy.DefaultUndoSize), math.MaxInt64)), MaxAge: cmp.Or(p.UndoAge, policy.DefaultUndoAge),
	}
}

// Prepare makes the store's directory, to find out beforehand whether a run can be recorded.
func (s Store) Prepare() error {
	if s.Root == "" {
		return errNoRoot
	} else if err := makeDir(s.dir()); err != nil {
		return err
	}
	return unix.Access(s.dir(), unix.W_OK|unix.X_OK)
}
