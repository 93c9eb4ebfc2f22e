package proc

import (
	"cmp"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

func TestKillNeedsNoFreeDescriptor(t *testing.T) {
	tree, err := NewTree(false)
	if err != nil {
		t.Fatal(err)
	}
	child := exec.Command("sleep", "10")
	var limit unix.Rlimit
	if err := cmp.Or(child.Start(), unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) //nolint:errcheck // it was this a moment ago
	for fd, err := unix.Dup(2); err == nil; fd, err = unix.Dup(2) {
		defer unix.Close(fd)
	}
	tree.Kill()
	if err := child.Wait(); err == nil {
		t.Fatal("the child lived to its end")
	}
}
