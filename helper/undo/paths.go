//go:build linux && (amd64 || arm64)

package undo

import (
	"fmt"
	"slices"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/policy"
)

// includes reports whether the selection takes in one of the paths.
func (s Selection) includes(paths ...string) bool {
	return len(s.Paths) == 0 || slices.ContainsFunc(s.Paths, func(dir string) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return path != "" && policy.Within(path, dir) })
	})
}

// includesDelta knows a file by its name before the runs and after them, as
// far as renames have moved its directory.
func (s Selection) includesDelta(d journal.Delta, moves journal.Moves) bool {
	old, now := d.Old.Path, d.New.Path
	switch d.Kind {
	case journal.Created:
		old, _ = moves.Back(now)
	case journal.Deleted:
		now, _ = moves.Forward(old)
	}
	return s.includes(old, now)
}

// narrow returns the deltas to undo: those of the selected paths, and of the
// deleted directories that these go back into.
func (s Selection) narrow(span *journal.Span, workspace string) ([]journal.Delta, error) {
	if len(s.Paths) == 0 {
		return span.Deltas, nil
	}
	var chosen []journal.Delta
	others := map[string]journal.Delta{}
	for _, d := range span.Deltas {
		if s.includesDelta(d, span.Moves) {
			chosen = append(chosen, d)
		} else if d.Old.State.IsDir() {
			others[d.Old.Path] = d
		}
	}
	for _, d := range chosen {
		for dir := d.Old.Path; dir != "" && dir != "/"; {
			dir = nofollow.Dir(dir)
			switch above, changed := others[dir]; {
			case !changed, above.Kind == journal.Modified && above.New.State.IsDir():
			case above.Kind == journal.Deleted:
				chosen = append(chosen, above)
				delete(others, dir)
			default:
				return nil, fmt.Errorf("%q belongs in %q, which was renamed or replaced: name that instead",
					journal.Relative(d.Old.Path, workspace), journal.Relative(dir, workspace))
			}
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("nothing was changed at %q: see sbx diff --stat, or name another run with --run", journal.Relative(s.Paths[0], workspace))
	}
	return chosen, nil
}
