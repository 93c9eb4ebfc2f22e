//go:build darwin || (linux && (amd64 || arm64))

package cache

import (
	"slices"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/helper/internal/tempentry"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/resolve"
)

// tempOf lists the temp files that go with c. It leaves out one that holds the
// workspace of any of all: a clone in /tmp may have become somebody's work.
func tempOf(c Cache, all []Cache) []string {
	record := tempentry.Record{Dir: resolve.TempRecord(c.Path)}
	paths := record.MadeByAnyRun()
	if kept := resolve.KeptTemp(realpath.Of("/tmp"), c.Path); scratch.IsKept(kept) {
		paths = append(paths, kept)
	}
	return slices.DeleteFunc(paths, func(p string) bool {
		return slices.ContainsFunc(all, func(other Cache) bool { return policy.Within(other.Workspace, p) })
	})
}

// removeTemp looks at the record again, since another program may have taken a name since the listing.
func (c Cache) removeTemp() error {
	for _, p := range tempOf(c, nil) {
		if !slices.Contains(c.Temp, p) {
			continue
		}
		if err := scratch.Remove(p); err != nil {
			return err
		}
	}
	return scratch.Remove(resolve.TempRecord(c.Path))
}
