//go:build amd64 || arm64

package helper

import (
	"encoding/binary"
	"maps"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// keptPolicy is a resolved policy and its ruleset, for as long as the machine
// stays as it was when they were made.
type keptPolicy struct {
	// policy was resolved with env, workspace and scratch.
	policy             *policy.Resolved
	env                []string
	workspace, scratch string
	// current is the copy of it that a job has been given.
	current *policy.Resolved

	// ruleset was built from floor while its paths led to what survey lists.
	ruleset int
	floor   *landlock.Plan
	survey  []byte
	listed  map[string]bool
	// sameInodes is the result of the survey that began at looked.
	looked     time.Time
	sameInodes chan bool
}

func (k *keptPolicy) build(j *job, r *policy.Resolved, abi int) {
	var err error
	k.floor = new(landlock.NewPlan(r, abi))
	k.policy, k.env, k.workspace, k.scratch = r, j.env, j.workspace, j.scratch
	k.survey, k.listed = survey(k.floor)
	k.ruleset, err = k.floor.Ruleset()
	if !k.unchanged(nil) || err != nil {
		k.policy = nil
	}
	k.looked = time.Time{}
}

// lookAgain starts a survey, which goes on beside reading the order. It must
// not be called before that has begun to arrive.
func (k *keptPolicy) lookAgain() {
	if k.policy != nil {
		same := make(chan bool, 1)
		k.sameInodes, k.looked = same, time.Now()
		go func() {
			now, _ := survey(k.floor)
			same <- slices.Equal(k.survey, now)
		}()
	}
}

// surveyLasts is about as long as a start takes. A question can take minutes.
const surveyLasts = 5 * time.Millisecond

func (k *keptPolicy) unchanged(listed map[string]bool) bool {
	if time.Since(k.looked) > surveyLasts {
		k.lookAgain()
	}
	same := k.policy.Unchanged(listed)
	return <-k.sameInodes && same
}

// resolved returns what resolving the job's policy would, or nil.
func (k *keptPolicy) resolved(j *job) *policy.Resolved {
	if k.policy == nil || k.workspace != j.workspace || k.scratch != j.scratch || !slices.Equal(k.env, j.env) {
		return nil
	}
	r := *k.policy
	r.Policy.Limits, r.Policy.Services = j.policy.Limits, j.policy.Services // no rule depends on them
	if reflect.DeepEqual(r.Policy, j.policy) && k.unchanged(k.listed) {
		k.current = &r
	}
	return k.current
}

// floorOf returns the floor of r, and the way to its ruleset.
func (k *keptPolicy) floorOf(r *policy.Resolved, abi int) (*landlock.Plan, func() (int, error)) {
	if r == k.current {
		return k.floor, func() (int, error) { return k.ruleset, nil }
	}
	floor := landlock.NewPlan(r, abi)
	return &floor, floor.Ruleset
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
