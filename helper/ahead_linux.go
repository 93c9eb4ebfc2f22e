//go:build amd64 || arm64

package helper

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

// ahead is what a Standby has made while it waited. Each part is used only if
// making it anew would give the same.
type ahead struct {
	tree *proc.Tree
	// early has forked its child in dir, with a filter that blocks these calls.
	early *headStart
	dir   os.FileInfo
	block []string

	keptPolicy
}

func (a *ahead) make(j *job, r *policy.Resolved) {
	var err error
	if a.tree, err = proc.NewTree(true); err != nil || unix.Chdir(r.Workspace) != nil {
		return
	}
	a.dir, _ = os.Stat(".") // without it the child is not used
	a.early, a.block = newHeadStart(r.Policy), r.Policy.Seccomp.Block
	if <-a.early.forked; a.early.err == nil {
		a.build(j, r, a.early.kernel.abi)
	}
}

func (a *ahead) headStart(p policy.Policy) *headStart {
	if a.early != nil && slices.Equal(a.block, p.Seccomp.Block) {
		if here, err := os.Stat("."); err == nil && os.SameFile(here, a.dir) {
			return a.early
		}
	}
	a.abandon()
	return newHeadStart(p)
}

func (a *ahead) abandon() {
	if a.early != nil {
		a.early.abandon()
	}
}
