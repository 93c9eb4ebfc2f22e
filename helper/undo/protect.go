//go:build linux && (amd64 || arm64)

package undo

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/resolve"
)

// Content comes back from the journal, where no command can touch it. What is
// renamed back does not: under its new name a command may have been free to
// change it, or add to it, and unseen at that. Under its old name it may be
// protected, as git's hooks are.

const whyProtected = "it may have changed under its other name, and would go back to a protected path"

// protects returns whether the policy has a rule against writing a path. If
// that cannot be found out, it has one against every path.
func protects(c journal.Config) func(path string) bool {
	resolved := sync.OnceValues(func() (*policy.Resolved, error) {
		// The runs may have had flags that are not known here. This one only spares git's own renames.
		p := policy.Policy{AllowGit: true, DenyRead: c.Policy.DenyRead, DenyWrite: c.Policy.DenyWrite}
		return resolve.Resolve(p, resolve.Host{Workspace: c.Store.Workspace, Env: c.Env, Scratch: "/tmp/sbx-scratch"})
	})
	return func(path string) bool {
		r, err := resolved()
		if err != nil {
			return true
		}
		d := r.Decide(policy.Request{Op: policy.Write, Path: path})
		return !d.Allowed && d.Rule != nil && d.Rule.Effect.Denies() && d.Rule.Why.Cause != policy.ClosedHome
	}
}

// checkProtected finds files that would be renamed to a protected path, and may
// have changed since the runs began. No command can set a ctime: see inode(7).
func (p *plan) checkProtected(since time.Time, isProtected func(path string) bool) {
	defer p.cursor.Reset()
	since = since.Add(-clockTick)
	var check func(dir int, name, now, old string, isSuspect bool)
	check = func(dir int, name, now, old string, isSuspect bool) {
		var st unix.Stat_t
		if unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
			return
		}
		isSuspect = isSuspect || !time.Unix(st.Ctim.Unix()).Before(since)
		if st.Mode&unix.S_IFMT != unix.S_IFDIR {
			if isSuspect && isProtected(old) {
				p.conflict(now, whyProtected)
			}
			return
		}
		// A directory that has been renamed has a new ctime, and what is in it has not.
		// Only that of the step itself is known to go back to where it was.
		isSuspect = isSuspect && !p.vacated[now]
		err := nofollow.Walk(dir, name, func(dir int, name string) error {
			if !p.vacated[now+"/"+name] {
				check(dir, name, now+"/"+name, old+"/"+name, isSuspect)
			}
			return nil
		})
		if err != nil {
			p.conflict(now, "it cannot be listed: "+err.Error())
		}
	}
	for _, s := range p.steps {
		if !s.moves || s.makes {
			continue
		} else if dir, name, err := p.cursor.Parent(s.New.Path); err == nil {
			check(dir, name, s.New.Path, s.Old.Path, false)
		}
	}
}

// clockTick is the most by which a file's time can lag behind the clock: see time(7).
const clockTick = 10 * time.Millisecond
