package policy

import (
	"path"
	"slices"
	"strings"
)

// In a shared temp directory, the command may make entries and change its own.

// SharedEntry returns the entry of a shared temp directory that a denial is about,
// if Request.OwnEntry would have changed it. Finding that fact takes system calls,
// so the one who asks does it only then.
func (d Decision) SharedEntry(q Request) (entry string, ok bool) {
	if d.Why.Cause != OthersEntry || d.Rule == nil {
		return "", false
	}
	rest, ok := strings.CutPrefix(q.Path, d.Rule.Path+"/")
	name, _, _ := strings.Cut(rest, "/")
	return d.Rule.Path + "/" + name, ok
}

// IsSharedEntry reports a name at the top of a shared temp directory.
func (r *Resolved) IsSharedEntry(name string) bool {
	return slices.Contains(r.SharedDirs, path.Dir(name))
}

// leavesOut reports an act that a shared directory's grant covers and does not allow.
func (r *Rule) leavesOut(q Request) bool {
	if !r.Shared || q.Path == r.Path {
		return false
	}
	makesEntry := q.Exclusive && path.Dir(q.Path) == r.Path
	return !makesEntry && !q.OwnEntry
}
