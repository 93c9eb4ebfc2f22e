//go:build darwin || (linux && (amd64 || arm64))

package supervise

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

const (
	// mayWorkFor is how long processes that outlive the command get to finish, as the tee of >(tee log) has to.
	mayWorkFor = 5 * time.Second
	// idleAfter is how long all of them have to do nothing, to be taken for servers.
	idleAfter   = 150 * time.Millisecond
	sampleEvery = 10 * time.Millisecond
	// maxNamed bounds the names of those that are ended.
	maxNamed = 20
)

// awaitLeftovers waits while the command's remaining processes work, and no
// longer than the deadline, if that is set. It names those that are still there.
func (s *Supervisor) awaitLeftovers(deadline time.Time) (names []string) {
	if s.tree.Empty() {
		return nil
	}
	worked := time.Now()
	if latest := worked.Add(mayWorkFor); deadline.IsZero() || latest.Before(deadline) {
		deadline = latest
	}
	var before map[int]int64
	for time.Since(worked) < idleAfter && time.Now().Before(deadline) && s.failure.Load() == nil {
		received, ok := s.queue.Next(time.Now().Add(sampleEvery))
		if s.reap(); s.tree.Empty() {
			return nil
		}
		if ok && slices.Contains([]unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM}, received.Signal) {
			break
		}
		now, busy := map[int]int64{}, false
		for _, pid := range s.tree.Members() {
			activity := proc.ActivityOf(pid)
			now[pid], busy = activity.CPU, busy || activity.Busy
		}
		if busy || !maps.Equal(before, now) {
			worked = time.Now()
		}
		before = now
	}
	for _, pid := range s.tree.Members() {
		if name := proc.Describe(pid); name != "" && len(names) < maxNamed {
			names = append(names, name)
		}
	}
	return names
}
