//go:build linux && (amd64 || arm64)

package undo

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

// Changes lists what the undo takes back. A new or deleted directory stands for all in it.
func (r Result) Changes(workspace string) (changes []journal.Change) {
	type key struct {
		kind journal.Kind
		path string
	}
	dirs := map[key]bool{}
	for _, d := range r.Deltas {
		dirs[key{d.Kind, d.Path()}] = d.Kind == journal.Created || d.Kind == journal.Deleted
	}
	for _, d := range r.Deltas {
		if !dirs[key{d.Kind, nofollow.Dir(d.Path())}] {
			changes = append(changes, d.Change(workspace))
		}
	}
	slices.SortStableFunc(changes, func(a, b journal.Change) int { return strings.Compare(a.Path, b.Path) })
	return changes
}

// Shortfall names the first thing that kept an undo from being whole, or returns nil.
func (r Result) Shortfall() error {
	switch {
	case !r.Applied && len(r.Conflicts) > 0:
		return fmt.Errorf("%s: %s", r.Conflicts[0].Path, r.Conflicts[0].Why)
	case len(r.NotRestored) > 0:
		return fmt.Errorf("%s: %s", r.NotRestored[0].Path, r.NotRestored[0].Why)
	case len(r.Gaps) > 0:
		return errors.New(r.Gaps[0])
	}
	return nil
}

// Absolute turns names into paths for a Selection. They need not exist. Relative
// ones are taken from dir, which is a real path.
func Absolute(names []string, dir, workspace string) (paths []string) {
	for _, name := range names {
		if !filepath.IsAbs(name) {
			name = dir + "/" + name
		}
		// In the workspace a run may have put a link where a directory was, and the directory is meant.
		if name = filepath.Clean(name); !policy.Within(name, workspace) {
			name = filepath.Join(realpath.Of(filepath.Dir(name)), filepath.Base(name))
		}
		paths = append(paths, name)
	}
	return paths
}
