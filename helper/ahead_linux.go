//go:build amd64 || arm64

package helper

import (
	"encoding/binary"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/landlock"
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

	// policy was resolved with env, workspace and scratch, and ruleset
	// built from floor while its paths led to what survey lists.
	// current is the policy that they may serve.
	env                []string
	workspace, scratch string
	policy, current    *policy.Resolved
	ruleset            int
	floor              *landlock.Plan
	survey             []byte
	listed             map[string]bool
	// sameInodes is the result of the survey that began at looked.
	looked     time.Time
	sameInodes chan bool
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

func (a *ahead) build(j *job, r *policy.Resolved, abi int) {
	var err error
	a.floor = new(landlock.NewPlan(r, abi))
	a.policy, a.env, a.workspace, a.scratch = r, j.env, j.workspace, j.scratch
	a.survey, a.listed = survey(a.floor)
	a.ruleset, err = a.floor.Ruleset()
	if !a.unchanged(nil) || err != nil {
		a.policy = nil
	}
	a.looked = time.Time{}
}

// lookAgain starts a survey, which goes on beside reading the order. It must
// not be called before that has begun to arrive.
func (a *ahead) lookAgain() {
	if a.policy != nil {
		same := make(chan bool, 1)
		a.sameInodes, a.looked = same, time.Now()
		go func() {
			now, _ := survey(a.floor)
			same <- slices.Equal(a.survey, now)
		}()
	}
}

// surveyLasts is about as long as a start takes. A question can take minutes.
const surveyLasts = 5 * time.Millisecond

func (a *ahead) unchanged(listed map[string]bool) bool {
	if time.Since(a.looked) > surveyLasts {
		a.lookAgain()
	}
	same := a.policy.Unchanged(listed)
	return <-a.sameInodes && same
}

// resolved returns what resolving the job's policy would, or nil.
func (a *ahead) resolved(j *job) *policy.Resolved {
	if a.policy == nil || a.workspace != j.workspace || a.scratch != j.scratch || !slices.Equal(a.env, j.env) {
		return nil
	}
	r := *a.policy
	r.Policy.Limits, r.Policy.Services = j.policy.Limits, j.policy.Services // no rule depends on them
	if reflect.DeepEqual(r.Policy, j.policy) && a.unchanged(a.listed) {
		a.current = &r
	}
	return a.current
}

// floorOf returns the floor of r, and the way to its ruleset.
func (a *ahead) floorOf(r *policy.Resolved, abi int) (*landlock.Plan, func() (int, error)) {
	if r == a.current {
		return a.floor, func() (int, error) { return a.ruleset, nil }
	}
	floor := landlock.NewPlan(r, abi)
	return &floor, floor.Ruleset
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

// survey lists the inodes that a floor's rules would be put on, and says which
// folders it could list. A ruleset keeps its inodes alive, so their numbers cannot
// pass to others. Times would not do: two changes can fall into one tick.
func survey(floor *landlock.Plan) (listing []byte, listed map[string]bool) {
	listed = make(map[string]bool, len(floor.Around))
	note := func(st *unix.Stat_t) {
		for _, number := range []uint64{st.Dev, st.Ino, uint64(st.Mode)} {
			listing = binary.NativeEndian.AppendUint64(listing, number)
		}
	}
	for _, path := range slices.Concat(floor.Read, floor.Write, floor.Devices) {
		var st unix.Stat_t
		_ = unix.Lstat(path, &st) // zeros stand for one that is missing
		note(&st)
	}
	buf := make([]byte, 16<<10)
	for _, path := range slices.Sorted(maps.Keys(floor.Around)) {
		var st unix.Stat_t
		if dir, err := landlock.OpenPlain(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			_ = unix.Fstat(dir, &st)
			// The kernel leaves the padding of its records as it finds it.
			n, err := unix.Getdents(dir, buf)
			for ; n > 0; n, err = unix.Getdents(dir, buf) {
				listing = append(listing, buf[:n]...)
				clear(buf[:n])
			}
			listed[path] = err == nil
			_ = unix.Close(dir)
		}
		note(&st)
	}
	return listing, listed
}
