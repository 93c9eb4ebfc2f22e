package resolve

import (
	"io/fs"
	"os"
	"strings"

	"github.com/sbx/sbx/policy"
)

// listing is what a directory holds. The tables name hundreds of paths in a home
// and a home has few of them, so one listing saves most of their lstat(2) calls.
type listing struct {
	entries []fs.DirEntry
	// names are case-folded, since the file system might be. It is nil if the directory cannot be listed.
	names map[string]bool
}

// crowdedDirs hold many of the tables' paths, and so are worth a listing of their own.
var crowdedDirs = []string{".config/", ".local/share/"}

func (m *machine) list(dir string) listing {
	l, known := m.listings[dir]
	if known {
		return l
	}
	var err error
	if l.entries, err = os.ReadDir(dir); err == nil || os.IsNotExist(err) {
		l.names = make(map[string]bool, len(l.entries))
		for _, entry := range l.entries {
			l.names[policy.Fold(entry.Name())] = true
		}
	}
	if m.listings == nil {
		m.listings = map[string]listing{}
	}
	m.listings[dir] = l
	return l
}

// lacks reports that the relative path p is sure not to be in dir, and that no symlink lies on its way.
func (m *machine) lacks(dir, p string) bool {
	first, _, _ := strings.Cut(p, "/")
	if names := m.list(dir).names; names != nil && !names[policy.Fold(first)] {
		return true
	}
	for _, crowded := range crowdedDirs {
		if rest, ok := strings.CutPrefix(p, crowded); ok {
			at := m.crowdedDir(dir, crowded)
			return at != "" && m.lacks(at, rest)
		}
	}
	return false
}

// crowdedDir returns the path of one of crowdedDirs in dir, or "" if a symlink leads there.
func (m *machine) crowdedDir(dir, name string) string {
	key := [2]string{dir, name}
	found, known := m.crowded[key]
	if known {
		return found
	}
	if at := m.Follow(dir + "/" + name); len(at.Links) == 0 {
		found = at.Path
	}
	if m.crowded == nil {
		m.crowded = map[[2]string]string{}
	}
	m.crowded[key] = found
	return found
}
