//go:build linux && (amd64 || arm64)

package broker

import (
	"path"
	"slices"

	"github.com/sbx/sbx/helper/internal/scratch"
)

// The floor grants no shared temp directory, such as /tmp or /dev/shm, so the broker
// makes every entry there, and each sandbox records it.

// noteEntry records that the caller has made a name, or removed it.
func (h *fileHandler) noteEntry(name string, exists bool) {
	for _, s := range h.judge.layer.sandboxes {
		switch {
		case !s.policy.IsSharedEntry(name):
		case exists:
			s.entries.Made(name)
		default:
			s.entries.Removed(name)
		}
	}
}

// SharedMemory lists the entries that the command has made in /dev/shm.
func (b *Broker) SharedMemory() []string {
	return slices.DeleteFunc(b.layers.root.innermost().entries.MadeByThisRun(), func(entry string) bool {
		return !slices.Contains(sharedMemoryDirs, path.Dir(entry))
	})
}

// closeEntries removes the entries that end with the run.
func (s *sandbox) closeEntries() {
	if s.policy.SharedMemory == "" {
		s.entries.Finish()
		return
	}
	for _, entry := range s.entries.MadeByThisRun() {
		if path.Dir(entry) == s.policy.SharedMemory {
			_ = scratch.Remove(entry) // nothing more can be done about it
		}
	}
}
