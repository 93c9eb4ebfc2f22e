//go:build amd64 || arm64

package limits

import "testing"

func TestWorkersThatEndDuringALookCountTheirPagesOnce(t *testing.T) {
	const shared = 12 << 20
	members := make([]process, 4)
	for i := range members {
		members[i].pid = i
	}
	// Each but the first ends as soon as it has been read.
	ended := map[int]bool{}
	leaving := func(p process) uint64 {
		if ended[p.pid] {
			return 0
		}
		share := shared / uint64(len(members)-len(ended))
		if p.pid > 0 {
			ended[p.pid] = true
		}
		return share
	}
	if got := sumShares(members, leaving, shared); got > shared {
		t.Errorf("%d bytes count as %d", shared, got)
	}
	staying := func(process) uint64 { return shared / 4 }
	if got := sumShares(members, staying, shared-1); got != shared {
		t.Errorf("%d bytes of processes that stay count as %d", shared, got)
	}
}
