//go:build linux && (amd64 || arm64)

package history

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/cmd/sbx/internal/patch"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/helper/undo"
	"github.com/sbx/sbx/policy"
)

// DiffObject returns what sbx diff --json prints.
func DiffObject(c *undo.Comparison, workspace string) any {
	object := struct {
		Runs    []string         `json:"runs"`
		Changes []journal.Change `json:"changes"`
		Notice  string           `json:"notice,omitempty"`
	}{Changes: []journal.Change{}, Notice: strings.Join(c.Gaps, "; ")}
	for _, run := range c.Runs {
		object.Runs = append(object.Runs, run.ID)
	}
	for _, d := range c.Deltas {
		object.Changes = append(object.Changes, d.Change(workspace))
	}
	return object
}

// Diff prints a patch or, with stat, a table, and reports whether it has all the content.
// named are the paths that the user gave.
func Diff(c *undo.Comparison, named []string, workspace string, stat bool) (isWhole bool, err error) {
	files, err := c.Files()
	if err != nil {
		return false, err
	}
	name := func(path string) string {
		relative, _ := filepath.Rel(workspace, path) // both are absolute
		return relative
	}
	inRepository := func(path string) bool { return path != "" && slices.Contains(strings.Split(name(path), "/"), ".git") }
	all := len(files)
	// git apply refuses a whole patch for one such path, or one outside the workspace.
	if !slices.ContainsFunc(named, inRepository) {
		files = slices.DeleteFunc(files, func(f undo.File) bool { return inRepository(f.Old.Path) || inRepository(f.New.Path) })
	}
	inGit := all - len(files)
	isOutside := func(path string) bool { return path != "" && !policy.Within(path, workspace) }
	if !stat && !slices.ContainsFunc(named, isOutside) {
		files = slices.DeleteFunc(files, func(f undo.File) bool { return isOutside(f.Old.Path) || isOutside(f.New.Path) })
	}
	missing := slices.Clone(c.Gaps)
	err = page(func(s screen) {
		p := patch.Printer{Out: s, Name: name, Terminal: s.isTerminal, Colour: s.colour}
		if stat {
			p.Stat(files)
			return
		}
		for _, f := range files {
			if err := p.Patch(f); err != nil {
				missing = append(missing, fmt.Sprintf("cannot show %s: %v", name(cmp.Or(f.New.Path, f.Old.Path)), err))
			}
		}
	})
	for _, line := range bounded(missing, maxLines) {
		protocol.Say(os.Stderr, line)
	}
	if inGit > 0 {
		protocol.Say(os.Stderr, "left out "+patch.Count(inGit, "file")+" in .git: name that directory to see them")
	}
	if outside := all - inGit - len(files); outside > 0 {
		protocol.Say(os.Stderr, "left out "+patch.Count(outside, "file")+" outside the workspace: name them to see them; --stat lists them")
	}
	return len(missing) == 0, err
}
