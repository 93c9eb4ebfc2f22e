//go:build linux && (amd64 || arm64)

package broker

import (
	"path"
	"strings"
	"sync"

	"github.com/sbx/sbx/helper/internal/scratch"
)

// sharedMemory holds the entries of /dev/shm that a read-only command has made.
type sharedMemory struct{ made sync.Map }

// takesEntry reports a name at the top of the sandbox's shared memory folder.
func (s *sandbox) takesEntry(name string) bool {
	return s.policy.SharedMemory != "" && path.Dir(name) == s.policy.SharedMemory
}

// madeEntry reports a name that is, or lies in, an entry that the command made.
func (s *sandbox) madeEntry(name string) bool {
	if s.policy.SharedMemory == "" {
		return false
	}
	rest, ok := strings.CutPrefix(name, s.policy.SharedMemory+"/")
	top, _, _ := strings.Cut(rest, "/")
	_, made := s.memory.made.Load(s.policy.SharedMemory + "/" + top)
	return ok && made
}

// noteEntry records that the caller has made a name, or removed it.
func (c *call) noteEntry(name string, exists bool) {
	for _, s := range c.layer.sandboxes {
		switch {
		case !s.takesEntry(name):
		case exists:
			s.memory.made.Store(name, nil)
		default:
			s.memory.made.Delete(name)
		}
	}
}

func (m *sharedMemory) removeAll() {
	for name := range m.made.Range {
		_ = scratch.Remove(name.(string)) // nothing more can be done about it
	}
}
