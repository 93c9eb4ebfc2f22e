//go:build linux && (amd64 || arm64)

package broker

import (
	"sync"

	"github.com/sbx/sbx/helper/internal/scratch"
)

// sharedMemory holds the entries of /dev/shm that a read-only command has made.
type sharedMemory struct{ made sync.Map }

// noteEntry records that the caller has made a name, or removed it.
func (h *fileHandler) noteEntry(name string, exists bool) {
	for _, s := range h.judge.layer.sandboxes {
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
