//go:build linux && (amd64 || arm64)

package broker

import (
	"path"
	"strings"
	"sync"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
)

// sharedMemory holds the entries of /dev/shm that a read-only command has made.
type sharedMemory struct{ made sync.Map }

// isSharedEntry reports a name at the top of the folder.
func isSharedEntry(r *policy.Resolved, name string) bool {
	return r.SharedMemory != "" && path.Dir(name) == r.SharedMemory
}

func (m *sharedMemory) owns(r *policy.Resolved, name string) bool {
	if r.SharedMemory == "" {
		return false
	}
	rest, ok := strings.CutPrefix(name, r.SharedMemory+"/")
	top, _, _ := strings.Cut(rest, "/")
	_, made := m.made.Load(r.SharedMemory + "/" + top)
	return ok && made
}

// note records that a name now exists, or no longer does.
func (m *sharedMemory) note(r *policy.Resolved, name string, exists bool) {
	switch {
	case !isSharedEntry(r, name):
	case exists:
		m.made.Store(name, nil)
	default:
		m.made.Delete(name)
	}
}

func (m *sharedMemory) removeAll() {
	for name := range m.made.Range {
		_ = scratch.Remove(name.(string)) // nothing more can be done about it
	}
}
