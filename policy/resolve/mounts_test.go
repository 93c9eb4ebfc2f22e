package resolve

import (
	"testing"

	"github.com/sbx/sbx/policy"
)

func TestDeniesFollowBindMounts(t *testing.T) {
	d := &draft{Resolved: &policy.Resolved{}}
	d.add(policy.Rule{Effect: policy.Writable, Path: "/w"})
	d.add(policy.Rule{Effect: policy.Hidden, Path: "/h/.ssh"})
	addAliases(d, parseMounts(`1 0 8:1 / / rw - ext4 /dev/a rw
2 1 8:1 / /mnt/a\040b rw - ext4 /dev/a rw
3 1 8:1 /h/.ssh/keys /keys rw - ext4 /dev/a rw
4 1 8:2 / /other rw - ext4 /dev/b rw
5 1 0:5 / /w/root/proc rw - proc proc rw
`))
	for q, want := range map[policy.Request]bool{
		{Op: policy.Read, Path: "/keys/id"}:           false,
		{Op: policy.Read, Path: "/other/h/.ssh/id"}:   true,
		{Op: policy.Write, Path: "/w/root/proc/sys"}:  false,
		{Op: policy.Write, Path: "/w/root/a"}:         true,
		{Op: policy.Read, Path: "/mnt/a b/h/.ssh/id"}: false,
	} {
		if got := d.Decide(q); got.Allowed != want {
			t.Errorf("%s %s: allowed is %v (%s)", q.Verb(), q.Path, got.Allowed, got.Why)
		}
	}
}
